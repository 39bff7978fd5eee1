#include "output/json_writer.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <cmath>

#include "base/text.h"

namespace rootward {

struct JsonWriter::State {
  explicit State(OutputFile& output) : out(output) {}

  OutputFile& out;
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer{buffer};
};

JsonWriter::JsonWriter(OutputFile& out) : state_(std::make_unique<State>(out)) {}
JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::begin_object() { return pass_on(state_->writer.StartObject()); }
JsonWriter& JsonWriter::end_object() { return pass_on(state_->writer.EndObject()); }
JsonWriter& JsonWriter::begin_array() { return pass_on(state_->writer.StartArray()); }
JsonWriter& JsonWriter::end_array() { return pass_on(state_->writer.EndArray()); }
JsonWriter& JsonWriter::key(std::string_view name) { return string(name); }
JsonWriter& JsonWriter::null() { return pass_on(state_->writer.Null()); }
JsonWriter& JsonWriter::boolean(bool content) { return pass_on(state_->writer.Bool(content)); }
JsonWriter& JsonWriter::integer(i64 content) { return pass_on(state_->writer.Int64(content)); }
JsonWriter& JsonWriter::natural(u64 content) { return pass_on(state_->writer.Uint64(content)); }

JsonWriter& JsonWriter::real(double content) {
  if (!std::isfinite(content)) return null();
  if (std::abs(content) < 0x1p63 && content == std::trunc(content)) return integer(static_cast<i64>(content));
  return pass_on(state_->writer.Double(content));
}

JsonWriter& JsonWriter::string(std::string_view content) {
  const std::string text = valid_utf8(content);
  return pass_on(state_->writer.String(text.data(), text.size()));
}

JsonWriter& JsonWriter::pass_on(bool written) {
  auto& [out, buffer, writer] = *state_;
  const bool complete = written && writer.IsComplete();
  if (complete) {
    buffer.Put('\n');
    writer.Reset(buffer);
  }
  if (complete || buffer.GetSize() > 4096) {
    out.write({buffer.GetString(), buffer.GetSize()});
    buffer.Clear();
  }
  return *this;
}

}  // namespace rootward
