(* Spins at the bottom of stacks that are known by construction. Each argument names one. *)
open Effect
open Effect.Deep

type _ Effect.t += Ask : int Effect.t

external through_c : (unit -> int) -> int = "through_c"
external c_spin : unit -> int = "c_spin"
external c_spin_noalloc : unit -> int = "c_spin_noalloc" [@@noalloc]
external c_damage : unit -> int = "c_damage"
external c_sleep : unit -> int = "c_sleep"

let[@inline never] spin () =
  let total = ref 0 in
  for i = 1 to 60_000_000 do total := Sys.opaque_identity (!total + i) done;
  !total

(* Prints the runtime's own view first: one stack a line, outermost last. *)
let[@inline never] bottom () =
  let slots = Option.get (Printexc.backtrace_slots (Printexc.get_callstack 100_000)) in
  let real = List.filter (fun slot -> not (Printexc.Slot.is_inline slot)) (Array.to_list slots) in
  let name slot = Option.value (Printexc.Slot.name slot) ~default:"?" in
  prerr_endline (String.concat ";" (List.map name real));
  1 + spin ()

let[@inline never] rec recurse depth leaf = if depth = 1 then 1 + leaf () else 1 + recurse (depth - 1) leaf

let answer = { effc = fun (type a) (e : a Effect.t) ->
  match e with Ask -> Some (fun (k : (a, _) continuation) -> continue k 1) | _ -> None }

let[@inline never] rec nest depth leaf =
  if depth = 0 then 1 + leaf () else 1 + try_with (nest (depth - 1)) leaf answer

let[@inline never] resumed () = let one = perform Ask in one + bottom ()
let[@inline never] call_back leaf () = 1 + through_c leaf
let[@inline never] in_c () = 1 + c_spin ()
let[@inline never] in_c_noalloc () = 1 + c_spin_noalloc ()
let[@inline never] asleep () = 1 + c_sleep ()

let[@inline never] allocate () =
  let kept = ref [] in
  for i = 1 to 1_500_000 do
    try kept := (i, i) :: (if i mod 300_000 = 0 then [] else !kept) with Exit -> ()
  done;
  List.length !kept

let[@inline never] throw i = if i land 1 = 0 then raise Exit else raise_notrace Exit
let[@inline never] catch () =
  for i = 1 to 6_000_000 do
    if i land 0xfffff = 0 then Printexc.record_backtrace (i land 0x100000 = 0);
    try ignore (recurse 2 (fun () -> throw i)) with Exit -> ()
  done;
  0

let[@inline never] ask () = for _ = 1 to 3_000_000 do ignore (perform Ask) done; 0
let[@inline never] switch () = 1 + nest 1 ask

(* Each new fiber starts small. *)
let[@inline never] rec climb depth = if depth = 0 then 0 else 1 + climb (depth - 1)
let[@inline never] grow () = for _ = 1 to 30_000 do ignore (try_with climb 300 answer) done; 0

let[@inline never] run = function
  | "deep" -> 1 + recurse 1500 bottom
  | "handlers" -> 1 + nest 200 resumed
  | "map" -> List.length (List.map (fun _ -> 1 + bottom ()) [ 1 ])
  | "callbacks" -> 1 + nest 2 (call_back (fun () -> 1 + nest 3 (call_back (call_back spin))))
  | "c" -> 1 + recurse 1500 (fun () -> 1 + nest 3 in_c)
  | "noalloc" -> 1 + recurse 1500 (fun () -> 1 + nest 3 in_c_noalloc)
  | "sleep" -> 1 + recurse 1500 (fun () -> 1 + nest 3 (call_back asleep))
  | "domain" -> Domain.join (Domain.spawn (fun () -> 1 + recurse 1500 (fun () -> 1 + nest 3 spin)))
  | "thread" -> Thread.join (Thread.create (fun () -> ignore (recurse 1500 asleep)) ()); 0
  | "damage" -> 1 + nest 5 c_damage
  | "allocate" -> 1 + recurse 20 allocate
  | "catch" -> 1 + recurse 20 catch
  | "switch" -> 1 + recurse 20 switch
  | "grow" -> 1 + recurse 20 grow
  | name -> failwith name

let () = for i = 1 to Array.length Sys.argv - 1 do ignore (run Sys.argv.(i)) done
