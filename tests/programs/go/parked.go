// Goroutines that wait in known places, with known labels, for a known time.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

var never = make(chan int)
var started sync.WaitGroup
var total int

//go:noinline
func receive() {
	started.Done()
	<-never
}

//go:noinline
func descend(depth int) int {
	if depth == 1 {
		receive()
		return 0
	}
	return descend(depth-1) + 1
}

//go:noinline
func lock(mutex *sync.Mutex) {
	started.Done()
	mutex.Lock()
}

//go:noinline
func readPipe(pipe *os.File) {
	started.Done()
	pipe.Read(make([]byte, 1))
}

// It keeps its thread.
//
//go:noinline
func blockThread() {
	started.Done()
	for {
		syscall.Nanosleep(&syscall.Timespec{Sec: 1000}, nil)
	}
}

func labelled(work func(), labels ...string) {
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { work() })
}

func start(count int, work func(), labels ...string) {
	started.Add(count)
	for ; count > 0; count-- {
		go labelled(work, labels...)
	}
}

func parkAll() {
	var mutex sync.Mutex
	mutex.Lock()
	from, to, _ := os.Pipe()
	start(7, receive, "job", "receive")
	start(1, func() { descend(1500) }, "job", "deep")
	start(3, func() { lock(&mutex) }, "job", "lock", "comm", "mine")
	start(1, func() { readPipe(from); to.Close() }, "job", "pipe")
	start(1, blockThread, "job", "thread")
	started.Wait()
	time.Sleep(100 * time.Millisecond)
	// Prints the runtime's own view: each stack's count, functions and lines, innermost first.
	records := make([]runtime.StackRecord, 100)
	count, _ := runtime.GoroutineProfile(records)
	for _, record := range records[:count] {
		for frames, more := runtime.CallersFrames(record.Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			fmt.Printf("%s\t%d;", frame.Function, frame.Line)
		}
		fmt.Println()
	}
	fmt.Println("ready")
}

//go:noinline
func burn(turns int) {
	for ; turns > 0; turns-- {
		total += turns * total
	}
}

//go:noinline
func burnRed() { burn(50000) }

//go:noinline
func burnBlue() { burn(50000) }

//go:noinline
func burnPlain() { burn(50000) }

//go:noinline
func burnMany() { burn(50000) }

// The labels change far more often than samples are taken, and their memory is soon used again.
func changeLabels() {
	var many []string
	for key := 0; key < 20; key++ {
		many = append(many, "key"+strconv.Itoa(key), strconv.Itoa(key*key))
	}
	for turn := 0; turn < 4000; turn++ {
		labelled(burnRed, "colour", strings.ToLower("RED"))
		labelled(burnBlue, "colour", "blue", "long", strings.Repeat("x", 1000))
		labelled(burnMany, many...)
		burnPlain()
	}
}

//go:noinline
func napLeft() { time.Sleep(50 * time.Microsecond) }

//go:noinline
func napRight() { time.Sleep(50 * time.Microsecond) }

// The two naps have frames of one size at one depth, so only their callers tell them apart.
//
//go:noinline
func left() { napLeft() }

//go:noinline
func right() { napRight() }

func churn() {
	started.Done()
	for {
		labelled(left, "side", "left")
		labelled(right, "side", "right")
	}
}

func main() {
	switch os.Args[1] {
	case "park":
		parkAll()
	case "labels":
		changeLabels()
		return
	case "churn":
		start(50, churn)
	case "crowd":
		start(30000, receive, "job", "crowd")
	case "busy":
		runtime.GOMAXPROCS(1)
		start(4, func() {
			started.Done()
			for {
				burnPlain()
			}
		})
	}
	started.Wait()
	if os.Args[1] != "park" {
		fmt.Println("ready")
	}
	length, _ := time.ParseDuration(os.Args[2])
	time.Sleep(length)
}
