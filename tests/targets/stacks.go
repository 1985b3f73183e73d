// Spends its time on its own stack, on the runtime's, and in the vDSO.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"
)

var kept []byte

func mix(x int) int { return (x ^ x>>15) * 40503 }

//go:noinline
func leaf(x int) int {
	for i := 0; i < 20000; i++ {
		x = mix(x)
	}
	return x
}

//go:noinline
func allocate(bytes int) { kept = make([]byte, 1<<20+bytes&1) }

func main() {
	runtime.GOMAXPROCS(1)
	labels := pprof.Labels("job", "größe", "phase", strings.Repeat("a", 500))
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), labels))
	duration := time.Second
	if len(os.Args) > 1 {
		duration, _ = time.ParseDuration(os.Args[1])
	}
	for start := time.Now(); time.Since(start) < duration; {
		allocate(leaf(1))
		for i := 0; i < 500; i++ {
			time.Now()
		}
	}
}
