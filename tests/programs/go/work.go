// What the Go test programs share.
package main

import (
	"encoding/json"
	"os"
	"runtime"
	"syscall"
)

var sink int

func cpuMilliseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e6
}

//go:noinline
func repeat(milliseconds int64, work func()) {
	for end := cpuMilliseconds() + milliseconds; cpuMilliseconds() < end; {
		work()
	}
}

//go:noinline
func spin() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

// Prints its callers, innermost first, as the runtime sees them, and then keeps busy.
//
//go:noinline
func bottom() {
	addresses := make([]uintptr, 200000)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	var callers [][]any
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		callers = append(callers, []any{frame.Function, frame.File, frame.Line})
	}
	json.NewEncoder(os.Stdout).Encode(callers)
	repeat(100, spin)
}
