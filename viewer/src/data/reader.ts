/** Reads the numbers, texts and lists that src/output/flame/payload.cc writes. */
export class Reader {
  private at = 0;
  private readonly decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(private readonly bytes: Uint8Array) {}

  number(): number {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte >= 128; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  signed(): number {
    return unzigzag(this.number());
  }

  text(): string {
    const length = this.number();
    this.at += length;
    return this.decoder.decode(this.bytes.subarray(this.at - length, this.at));
  }

  list<T>(item: () => T): T[] {
    return Array.from({ length: this.number() }, item);
  }

  column<T extends Int32Array | Float64Array | Uint8Array>(into: T): T {
    for (let i = 0; i < into.length; i++) into[i] = this.number();
    return into;
  }

  weights(length: number): Float64Array {
    const view = new DataView(this.bytes.buffer, this.bytes.byteOffset);
    const weights = new Float64Array(length);
    for (let i = 0, last = 0; i < length; i++) {
      const code = this.number();
      if (code === 1) {
        weights[i] = view.getFloat64(this.at, true);
        this.at += 8;
      } else {
        weights[i] = last += unzigzag(code / 2);
      }
    }
    return weights;
  }
}

function unzigzag(code: number): number {
  return code % 2 === 0 ? code / 2 : -(code + 1) / 2;
}

/** From base64 of deflated bytes. */
export async function unpack(base64: string): Promise<Uint8Array> {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < packed.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new DecompressionStream("deflate");
  const unpacked = new Response(stream.readable).arrayBuffer();
  const writer = stream.writable.getWriter();
  const [bytes] = await Promise.all([unpacked, writer.write(packed), writer.close()]);
  return new Uint8Array(bytes);
}
