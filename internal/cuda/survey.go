package cuda

import (
	"fmt"

	"github.com/slate/slate/internal/cuda/cublas"
	"github.com/slate/slate/internal/cuda/cudnn"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/units"
)

// Finding is one thing that the GPU needs, as this machine has it.
type Finding struct {
	Name     string // "driver", "cuda:0", "NVRTC", "cuBLASLt" or "cuDNN"
	Detail   string // the version, or the kind of card
	Path     string // of a library
	Optional bool   // the GPU works without it, more slowly
	Err      error  // why it cannot be used, and the cure; then Detail and Path are empty
}

// Survey looks for the driver, the cards and each library. It makes no context on any card.
func Survey() []Finding {
	installed, err := driver.Load()
	findings := []Finding{{Name: "driver", Detail: fmt.Sprintf("CUDA %d.%d", installed.Major, installed.Minor), Path: installed.Path, Err: err}}
	if err == nil {
		findings = append(findings, surveyCards()...)
	}
	compiler, err := nvrtc.Load()
	findings = append(findings, Finding{Name: "NVRTC", Detail: fmt.Sprintf("%d.%d", compiler.Major, compiler.Minor), Path: compiler.Path, Err: err})
	blas, err := cublas.Load()
	findings = append(findings, Finding{Name: "cuBLASLt", Detail: blas.Version, Path: blas.Path, Err: err})
	dnn, err := cudnn.Info{}, errCUDNNOff
	if !cudnnOff() {
		dnn, err = cudnn.Load()
	}
	findings = append(findings, Finding{Name: "cuDNN", Detail: dnn.Version, Path: dnn.Path, Optional: true, Err: err})
	for i := range findings {
		if f := &findings[i]; f.Err != nil {
			f.Detail, f.Path = "", ""
		}
	}
	return findings
}

func surveyCards() []Finding {
	count, err := Count()
	if err != nil {
		return []Finding{{Name: deviceName(0), Err: err}}
	}
	_, noCompiler := nvrtc.Load()
	_, noBLAS := cublas.Load()
	loaded := noCompiler == nil && noBLAS == nil // a missing library has a finding of its own
	findings := make([]Finding, count)
	for i := range findings {
		card, err := driver.Describe(i)
		detail := fmt.Sprintf("%s, %s, compute capability %d.%d", card.Name, units.Bytes(card.Memory), card.Major, card.Minor)
		if err == nil {
			err = card.Supported()
		}
		if err == nil && loaded {
			err = requireLibraries(&card)
		}
		findings[i] = Finding{Name: deviceName(i), Detail: detail, Err: err}
	}
	return findings
}
