// What the Go test programs share.
package main

import (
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
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		print(frame.Function, "\t", frame.File, "\t", frame.Line, ";")
	}
	println()
	repeat(100, spin)
}
