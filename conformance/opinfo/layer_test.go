package opinfo

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// overLast runs a norm of the last dimension over those of normalized_shape, merged.
func overLast(norm func(c *call, x T, flat func(name string) T) T) func(c *call) T {
	return func(c *call) T {
		c.differs(c.float("eps", 0) < 0, "A negative `eps`")
		x := c.input()
		return norm(c, x.Flatten(-len(c.ints("normalized_shape")), -1), func(name string) T {
			if !c.has(name) {
				return nil
			}
			return c.tensor(name).Flatten(0, -1)
		}).Reshape(x.Shape()...)
	}
}

func attention(c *call) T {
	q, k, v := c.input(), c.tensor("key"), c.tensor("value")
	c.differs(c.float("dropout_p", 0) > 0, "Dropout")
	c.ignore("enable_gqa")
	if q.Dim() == 3 && k.Dim() == 3 {
		q, k, v = q.Unsqueeze(0), k.Unsqueeze(0), v.Unsqueeze(0)
	}
	opts := []tensor.AttentionOption{tensor.AttentionBias(c.tensor("attn_mask"))}
	switch queries, keys := q.Size(-2), k.Size(-2); {
	case !c.bool("is_causal", false):
	case queries == keys:
		opts = append(opts, tensor.Causal())
	default: // PyTorch's queries are the first positions
		opts = append(opts, tensor.AttentionMask(tensor.Ones(c.s, dtype.Bool, queries, keys).Tril(0)))
	}
	y := tensor.Attention(q.Expand(slices.Concat(k.Shape()[:1], q.Shape()[q.Dim()-3:])...), k, v, opts...)
	return choose(c.tensor("key").Dim() == 3, y.Squeeze(0), y)
}

// batchNorm gives the result, and no running statistics: nn.BatchNorm keeps those.
func batchNorm(c *call) T {
	x, weight, bias, eps := c.input(), c.tensor("weight"), c.tensor("bias"), c.float("eps", 1e-5)
	c.ignore("momentum", "running_mean", "running_var")
	c.differs(x.Dim() < 2, "No dimension of channels")
	if !c.bool("training", false) {
		return x.BatchNormEval(c.tensor("running_mean"), c.tensor("running_var"), weight, bias, eps)
	}
	y, _, _ := x.BatchNorm(weight, bias, eps)
	return y
}

var layers = map[string]entry{
	"nn.functional.embedding": op("input ids", func(c *call) T {
		c.differs(c.has("max_norm") || c.bool("scale_grad_by_freq", false) || c.bool("sparse", false), "max_norm")
		return tensor.Embedding(c.input(), c.tensor("ids"), choose(c.has("padding_idx"), []tensor.EmbeddingOption{tensor.PaddingRow(c.int("padding_idx", 0))}, nil)...)
	}),
	"nn.functional.layer_norm": op("input normalized_shape weight bias", overLast(func(c *call, x T, flat func(string) T) T {
		return x.LayerNorm(flat("weight"), flat("bias"), c.float("eps", 1e-5))
	})),
	"nn.functional.rms_norm": op("input normalized_shape weight", overLast(func(c *call, x T, flat func(string) T) T {
		return x.RMSNorm(flat("weight"), c.float("eps", 0x1p-52))
	})),
	"nn.functional.batch_norm": op("input running_mean running_var weight bias", batchNorm),
	"nn.functional.group_norm": op("input groups", func(c *call) T {
		c.differs(c.float("eps", 0) < 0, "A negative `eps`")
		return c.input().GroupNorm(c.int("groups", 0), c.tensor("weight"), c.tensor("bias"), c.float("eps", 1e-5))
	}),
	"nn.functional.instance_norm": op("input", func(c *call) T {
		if !c.bool("use_input_stats", true) {
			return batchNorm(c)
		}
		c.ignore("momentum", "running_mean", "running_var")
		return c.input().GroupNorm(c.input().Size(1), c.tensor("weight"), c.tensor("bias"), c.float("eps", 1e-5))
	}),
	"nn.functional.dropout": op("input", func(c *call) T {
		p := c.float("p", 0.5)
		p = choose(c.bool("training", true), p, 0)
		c.differs(p > 0 && p < 1, "Dropout")
		return c.input().Dropout(p, tensor.NewGenerator(1))
	}),
	"nn.functional.scaled_dot_product_attention": op("input key value", attention).differentiableOnce(),
}
