// Go and C call each other, on a goroutine and on a thread that C started.
package main

/*
void c_outer(void);
void c_inner(void);
void c_spin(void);
void c_start_thread(void);
*/
import "C"

import (
	"os"
	"time"
)

//export goMiddle
func goMiddle() { C.c_inner() }

//export goInner
func goInner() {
	if len(os.Args) > 1 {
		time.Sleep(300 * time.Millisecond)
		return
	}
	repeat(100, spin)
	repeat(100, spinInC)
}

func spinInC() { C.c_spin() }

//export goMain
func goMain() {
	C.c_outer()
	C.c_start_thread()
}

func main() { goMain() }
