// Spends its time in the places that its arguments name.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

//go:noinline
func recurse(depth int, then func()) {
	if depth == 1 {
		then()
	} else {
		recurse(depth-1, then)
	}
	sink++
}

func inlinedInner() { bottom() }
func inlinedOuter() { inlinedInner() }

//go:noinline
func inlining() {
	inlinedOuter()
	sink++
}

var kept []byte

// Large objects are allocated on the system stack.
func allocate() {
	for i := 0; i < 200; i++ {
		kept = make([]byte, 40000)
	}
}

var grown = make(chan bool)

func growOnce() {
	recurse(20000, func() {})
	grown <- true
}

func grow() {
	go growOnce()
	<-grown
}

func readClock() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond()
	}
}

func signalSelf() {
	runtime.LockOSThread()
	process, thread := syscall.Getpid(), syscall.Gettid()
	for i := 0; i < 500; i++ {
		syscall.Tgkill(process, thread, syscall.SIGURG)
	}
	runtime.UnlockOSThread()
}

var nowhere *int

//go:noinline
func fault() {
	defer func() {
		recover()
		spin()
	}()
	sink = *nowhere
}

func yield() {
	for i := 0; i < 5000; i++ {
		runtime.Gosched()
	}
}

func main() {
	repeated := map[string]func(){"allocate": allocate, "grow": grow, "clock": readClock,
		"signal": signalSelf, "fault": fault, "yield": yield}
	for _, place := range os.Args[1:] {
		switch place {
		case "deep":
			recurse(1500, bottom)
		case "deeper":
			recurse(100000, func() { repeat(200, spin) })
		case "inlining":
			inlining()
		case "wait":
			println("ready")
			recurse(1500, func() { repeat(60000, spin) })
		default:
			repeat(200, repeated[place])
		}
	}
}
