package main

import (
	_ "embed"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/hub"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

//go:embed testdata/reference.py
var reference string

// paint writes a PNG of 90×70 pixels, and returns its path.
func paint(t *testing.T, path string, at func(x, y int) color.RGBA) string {
	picture := image.NewRGBA(image.Rect(0, 0, 90, 70))
	for i := range 90 * 70 {
		picture.SetRGBA(i%90, i/90, at(i%90, i/90))
	}
	tensortest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	f, err := os.Create(path)
	tensortest.Must(t, err)
	tensortest.Must(t, png.Encode(f, picture))
	tensortest.Must(t, f.Close())
	return path
}

// pattern paints noisy stripes or checks, whose size and colour depend on the seed.
func pattern(t *testing.T, dir, class string, seed uint64) string {
	r := rand.New(rand.NewPCG(seed, 1))
	size, tint := 5+r.IntN(6), uint8(r.IntN(200))
	return paint(t, filepath.Join(dir, class, fmt.Sprint(seed, ".png")), func(x, y int) color.RGBA {
		band := x / size
		if class == "checks" {
			band += y / size
		}
		shade := uint8(band%2*200 + r.IntN(40))
		return color.RGBA{shade, shade, tint, 255}
	})
}

func patterns(t *testing.T, each uint64) string {
	dir := t.TempDir()
	for seed := range each {
		pattern(t, dir, "checks", seed)
		pattern(t, dir, "stripes", seed)
	}
	return dir
}

// Gradients are compared in float64, where no ReLU or maximum goes the other way for a rounding.
func TestLogitsAndGradientsAreThoseOfPyTorch(t *testing.T) {
	testenv.Long(t)
	weights, err := hub.File(t.Context(), pretrained, "model.safetensors")
	tensortest.Must(t, err)
	dir := patterns(t, 1)
	batch, results := filepath.Join(dir, "batch"), filepath.Join(dir, "results")
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		data, err := readExamples(s, dir, 64)
		tensortest.Must(t, err)
		tensortest.Must(t, safetensors.WriteFile(batch, map[string]*tensor.Tensor{"images": data.images, "labels": data.labels}, nil))
	})
	testenv.RunPython(t, reference, weights, batch, results)
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		read := func(path, name string) *tensor.Tensor {
			f, err := safetensors.Open(path)
			tensortest.Must(t, err)
			x, err := f.Read(s, name)
			tensortest.Must(t, err)
			tensortest.Must(t, f.Close())
			return x
		}
		loaded := func(d dtype.DType) *resNet {
			net, err := load(t.Context(), s, nn.DType(d))
			tensortest.Must(t, err)
			for _, p := range nn.Params(net) {
				t.Cleanup(p.Release)
			}
			return net
		}
		images := read(batch, "images")
		tensortest.Same(t, "the logits in float32", nn.Predict(loaded(dtype.Float32), images), read(results, "evaluation"), 1e-4)
		net := loaded(dtype.Float64)
		logits := net.Forward(images.To(dtype.Float64))
		tensortest.Must(t, nn.CrossEntropy(logits, read(batch, "labels")).Backward())
		tensortest.Same(t, "the logits in training", logits, read(results, "training"), 1e-6)
		for _, p := range nn.NamedParams(net) {
			got := p.Param.Grad(s)
			if p.Param.IsBuffer() {
				got = p.Param.Value(s)
			}
			if p.Param.DType().IsFloat() {
				want := read(results, p.Name)
				if miss := tensor.Item[float64](got.Sub(want).Abs().Max().Div(want.Abs().Max())); !(miss < 1e-6) {
					t.Errorf("%s is off by %g of its largest element", p.Name, miss)
				}
			}
		}
	})
}

func TestItClassifiesAndFineTunes(t *testing.T) {
	testenv.Long(t)
	unseen, saved := t.TempDir(), filepath.Join(t.TempDir(), "tuned.safetensors")
	images := []string{pattern(t, unseen, "stripes", 100), pattern(t, unseen, "checks", 101)}
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		for want, j := range map[string]job{
			`^\S+\n( +[\d.]+%  \w.*\n){3}$`:                                     {side: 64, images: images[:1]},
			`epoch 5: loss 0\.[0-3].*\n.*\n.*%  stripes\n.*\n.*\n.*%  checks\n`: {side: 64, images: images, tune: patterns(t, 4), epochs: 5, out: saved},
		} {
			var out strings.Builder
			tensortest.Must(t, tensor.Run(d, func(s *tensor.Scope) error { return j.run(t.Context(), s, &out) }))
			if !regexp.MustCompile(want).MatchString(out.String()) {
				t.Errorf("it printed\n%s\nwhich does not match %s", &out, want)
			}
		}
		tensortest.Must(t, tensor.Run(d, func(s *tensor.Scope) error { return safetensors.Load(s, saved, newResNet(s, 2)) }))
	})
}

func TestReadingImages(t *testing.T) {
	dir := t.TempDir()
	// The crop leaves out the blue edges.
	framed := paint(t, filepath.Join(dir, "a", "framed.PNG"), func(x, _ int) color.RGBA {
		if x < 11 || x >= 78 {
			return color.RGBA{0, 0, 255, 255}
		}
		return color.RGBA{255, 51, 0, 255}
	})
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, err := readImage(s, framed, 8)
		tensortest.Must(t, err)
		for _, extremes := range []*tensor.Tensor{x.Min(1, 2), x.Max(1, 2)} {
			tensortest.Values(t, "the channels", extremes, []float64{0.515 / 0.229, -0.256 / 0.224, -0.406 / 0.225}, 1e-5)
		}
		refused := func(want string) {
			if _, err := readExamples(s, dir, 8); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %q", err, want)
			}
		}
		refused("two or more classes")
		tensortest.Must(t, os.Mkdir(filepath.Join(dir, "b"), 0o700))
		refused("no .jpg or .png")
		tensortest.Must(t, os.WriteFile(filepath.Join(dir, "b", "text.jpg"), []byte("text"), 0o600))
		refused("text.jpg: image: unknown format")
	})
}
