package nn_test

import (
	"fmt"
	"log"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

type Block struct {
	attentionNorm *nn.RMSNorm
	attention     *nn.Attention
	mlpNorm       *nn.RMSNorm
	mlp           *nn.SwiGLU
}

func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		h := x.Add(b.attention.Forward(b.attentionNorm.Forward(x)))
		return h.Add(b.mlp.Forward(b.mlpNorm.Forward(h)))
	})
}

// One block of a Llama.
func Example() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		const width, heads, kvHeads, positions = 32, 4, 2, 16
		g := tensor.NewGenerator(1)
		rope := nn.NewRoPE(s, positions, nn.RoPEFrequencies(width/heads, 10_000))
		block := &Block{
			attentionNorm: nn.NewRMSNorm(s, width, 1e-5),
			attention:     nn.NewAttention(s, g, width, heads, kvHeads, rope),
			mlpNorm:       nn.NewRMSNorm(s, width, 1e-5),
			mlp:           nn.NewSwiGLU(s, g, width, 96),
		}
		x := tensor.Randn(s, g, dtype.Float32, 2, positions, width)
		if err := block.Forward(x).Square().Mean().Backward(); err != nil {
			return err
		}
		for _, p := range nn.NamedParams(block) {
			fmt.Println(p.Name, p.Param.Grad(s).Shape())
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// attention_norm.weight [32]
	// attention.qkv.weight [64 32]
	// attention.out.weight [32 32]
	// mlp_norm.weight [32]
	// mlp.gate_up.weight [192 32]
	// mlp.down.weight [32 96]
}
