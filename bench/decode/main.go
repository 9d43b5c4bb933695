// Command decode measures generation of one sequence.
//
//	bench/run decode [-model name] [-threads 2,16] [-tokens N] [-rounds N]
//	bench/run decode -device cuda [-preset name] [-tokens N] [-rounds N] [-nf4]
//
// On the CPU it compares with llama.cpp, on the same model and cores, in turns. llama-bench and llama-quantize must be on the PATH,
// and built for this processor: those of conda-forge use no AVX, which would flatter Slate. The model is a Llama in bfloat16.
//
// On a GPU it times `slate generate` on a preset with random weights, and compares the rate at which that reads them with the card's copy bandwidth.
package main

import (
	"cmp"
	"flag"
	"log"
	"runtime"
	"strconv"

	"github.com/slate/slate/bench/internal/peer"
)

var (
	device  = flag.String("device", "cpu", "cpu or cuda")
	name    = flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "on the CPU, a folder or a name on the hub")
	threads = flag.String("threads", strconv.Itoa(runtime.GOMAXPROCS(0)), "on the CPU, the numbers of threads to try")
	preset  = flag.String("preset", "llama-3.2-1b", "on a GPU, the model's shape")
	nf4     = flag.Bool("nf4", false, "on a GPU, also time 4-bit weights")
	tokens  = flag.Int("tokens", 0, "tokens in a turn (default 64 on the CPU, and 1000 on a GPU)")
	rounds  = flag.Int("rounds", 3, "turns of each side")
)

func main() {
	flag.Parse()
	var err error
	switch *device {
	case "cpu":
		*tokens = cmp.Or(*tokens, 64)
		err = peer.InTempDir(besideLlamaCPP)
	case "cuda":
		*tokens = cmp.Or(*tokens, 1000)
		err = peer.InTempDir(besideBandwidth)
	default:
		log.Fatalf("-device is %q: give cpu or cuda", *device)
	}
	if err != nil {
		log.Fatal(err)
	}
}
