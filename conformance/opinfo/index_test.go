package opinfo

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// along returns the indices of Index that pick from dim alone.
func along(x T, dim int, index T) []T {
	return append(make([]T, (dim+x.Dim())%x.Dim()), index)
}

// slicesPut writes values to the slices that index names.
func slicesPut(c *call, values T) T {
	x := c.input()
	if x.Dim() == 0 {
		c.ignore("dim")
		return x.View(1).IndexPut(values, c.tensor("index")).View()
	}
	return x.IndexPut(values, along(x, c.int("dim", 0), c.tensor("index"))...)
}

// getItem is Python's x[key]. Slices and new dimensions are views, and the rest is Index.
func getItem(c *call) T {
	x, key := c.input(), c.get("key")
	items := key.items
	if key.Kind != "list" || key.Text == "list" {
		items = []argument{key}
	}
	var indices []T
	indexed := false
	for i, item := range items {
		switch item.Kind {
		case "slice":
			bound := func(i, otherwise int) int {
				if !item.items[i].given() {
					return otherwise
				}
				return int(item.items[i].number())
			}
			x, indices = sliced(x, len(indices), bound(0, 0), bound(1, toEnd), bound(2, 1)), append(indices, nil)
		case "ellipsis":
			indices = append(indices, make([]T, x.Dim()-len(indices)-(len(items)-1-i))...)
		case "NoneType":
			x, indices = x.Unsqueeze(len(indices)), append(indices, nil)
		case "int":
			x = x.Select(len(indices), int(item.number()))
		default:
			indices, indexed = append(indices, c.indexOf(item)), true
		}
	}
	if indexed {
		return x.Index(indices...)
	}
	return x
}

// indexOf returns a tensor, or nested lists as one.
func (c *call) indexOf(a argument) T {
	switch {
	case a.tensor != nil:
		return a.tensor
	case a.Kind != "list":
		return tensor.Scalar(c.s, int(a.number()))
	}
	var rows []T
	for _, item := range a.items {
		rows = append(rows, c.indexOf(item))
	}
	return tensor.Stack(0, rows...)
}

func search(c *call, sorted, values T) T {
	if sorter := c.tensor("sorter"); sorter != nil {
		sorted = sorted.Gather(-1, sorter)
	}
	right, side := c.bool("right", false), c.text("side", "left")
	return sorted.SearchSorted(values, choose(right || side == "right", tensor.Right, tensor.Left)).To(choose(c.bool("out_int32", false), dtype.Int32, dtype.Int64))
}

// scatterIndex returns the index of a gather or a scatter, which PyTorch does not look at if it is empty.
func (c *call) scatterIndex() T {
	index := c.tensor("index")
	c.differs(index.Numel() == 0 && index.Dim() != c.input().Dim(), "An empty index of another rank")
	return index
}

var indexing = map[string]entry{
	"gather":       op("input dim index", func(c *call) T { return c.input().Gather(c.int("dim", 0), c.scatterIndex()) }),
	"index_select": op("input dim index", func(c *call) T { return c.input().IndexSelect(c.int("dim", 0), c.tensor("index")) }),
	"take":         binary(func(x, index T) T { return x.Flatten(0, -1).Index(index) }),
	"__getitem__":  op("input key", getItem),
	"scatter": op("input dim index src", func(c *call) T {
		reduce := c.text("reduce", "")
		c.differs(reduce == "multiply", "multiply")
		return choose(reduce == "add", T.ScatterAdd, T.Scatter)(c.input(), c.int("dim", 0), c.scatterIndex(), c.operand("src"))
	}),
	"scatter_add": op("input dim index src", func(c *call) T { return c.input().ScatterAdd(c.int("dim", 0), c.scatterIndex(), c.tensor("src")) }),
	"index_add": op("input dim index source", func(c *call) T {
		return c.input().IndexAdd(c.int("dim", 0), c.tensor("index"), c.scaled(c.tensor("source"), "alpha"))
	}),
	"index_copy": op("input dim index source", func(c *call) T { return slicesPut(c, c.tensor("source")) }),
	"index_fill": op("input dim index value", func(c *call) T { return slicesPut(c, c.operand("value")) }),
	"index_put": op("input indices values", func(c *call) T {
		return choose(c.bool("accumulate", false), T.IndexPutAdd, T.IndexPut)(c.input(), c.tensor("values"), c.tensors("indices")...)
	}),
	"put": op("input index source accumulate", func(c *call) T {
		put := choose(c.bool("accumulate", false), T.IndexPutAdd, T.IndexPut)
		return put(c.input().Flatten(0, -1), c.tensor("source").Flatten(0, -1), c.tensor("index").Flatten(0, -1)).View(c.input().Shape()...)
	}),
	"masked_select": binary(T.MaskedSelect), "argwhere": unary(T.NonZero),
	"nonzero": ops("input", func(c *call) []T {
		if x := c.input(); c.bool("as_tuple", false) {
			return choose(x.Dim() == 0, x.Flatten(0, -1), x).NonZero().Unbind(1)
		}
		return []T{c.input().NonZero()}
	}),
	"searchsorted": op("input values", func(c *call) T {
		values := c.tensor("values")
		if values == nil {
			values = tensor.Scalar(c.s, c.float("values", 0))
		}
		return search(c, c.input(), values)
	}),
	"bucketize": op("input boundaries", func(c *call) T { return search(c, c.tensor("boundaries"), c.input()) }),
	"bincount":  op("input", func(c *call) T { return c.input().BinCount(c.tensor("weights"), c.int("minlength", 0)) }),
	"nn.functional.one_hot": op("input", func(c *call) T {
		classes := c.int("num_classes", -1)
		return c.input().OneHot(choose(classes < 0, tensor.Item[int](c.input().Max())+1, classes))
	}),
}
