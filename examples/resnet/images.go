package main

import (
	"fmt"
	"image"
	"image/draw"
	_ "image/jpeg"
	_ "image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

const (
	// cropShare is how much of an image's shorter side the model is shown, as in its config.json.
	cropShare = 0.95
	maxPixels = 1 << 26
)

// readImage returns the middle of a JPEG or PNG file as the model expects it: [3, side, side], with ImageNet's statistics taken out.
func readImage(s *tensor.Scope, path string, side int) (*tensor.Tensor, error) {
	picture, err := decode(path)
	if err != nil {
		return nil, fmt.Errorf("reading the image %s: %w", path, err)
	}
	size := picture.Bounds().Size()
	kept := int(math.Ceil(cropShare * float64(min(size.X, size.Y))))
	square := image.NewRGBA(image.Rect(0, 0, kept, kept))
	draw.Draw(square, square.Rect, picture, picture.Bounds().Min.Add(size.Sub(square.Rect.Max).Div(2)), draw.Src)
	return s.Nest(func() *tensor.Tensor {
		x := tensor.FromSlice(s, square.Pix, kept, kept, 4).Permute(2, 0, 1).Slice(0, 0, 3).To(dtype.Float32)
		x = x.Interpolate(tensor.BicubicAntialias, side, side).Clamp(0, 255).DivScalar(255)
		mean, spread := []float32{0.485, 0.456, 0.406}, []float32{0.229, 0.224, 0.225}
		return x.Sub(tensor.FromSlice(s, mean, 3, 1, 1)).Div(tensor.FromSlice(s, spread, 3, 1, 1))
	}), nil
}

func decode(path string) (image.Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // it was only read
	header, _, err := image.DecodeConfig(f)
	if err != nil {
		return nil, fmt.Errorf("%w: give a JPEG or a PNG", err)
	}
	if header.Width < 1 || header.Height < 1 || header.Width > maxPixels/header.Height {
		return nil, fmt.Errorf("it is %d×%d, but must have from 1 to %d pixels", header.Width, header.Height, maxPixels)
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	picture, _, err := image.Decode(f)
	return picture, err
}

// examples are images, [count, 3, side, side], with the number of each one's class.
type examples struct {
	images, labels *tensor.Tensor
	classes        []string
}

// readExamples reads the JPEG and PNG files of a folder that has a folder for each class.
func readExamples(s *tensor.Scope, dir string, side int) (data examples, err error) {
	folders, err := os.ReadDir(dir)
	if err != nil {
		return data, err
	}
	var images []*tensor.Tensor
	var labels []int
	for _, folder := range slices.DeleteFunc(folders, func(e os.DirEntry) bool { return e.Type().IsRegular() || hidden(e) }) {
		files, err := os.ReadDir(filepath.Join(dir, folder.Name()))
		if err != nil {
			return data, err
		}
		if files = slices.DeleteFunc(files, notAnImage); len(files) == 0 {
			return data, fmt.Errorf("the class %s of %s has no .jpg or .png file", folder.Name(), dir)
		}
		for _, file := range files {
			x, err := readImage(s, filepath.Join(dir, folder.Name(), file.Name()), side)
			if err != nil {
				return data, err
			}
			defer x.Release()
			images, labels = append(images, x), append(labels, len(data.classes))
		}
		data.classes = append(data.classes, folder.Name())
	}
	if len(data.classes) < 2 {
		return data, fmt.Errorf("%s must have a folder of images for each of two or more classes", dir)
	}
	data.images, data.labels = tensor.Stack(0, images...), tensor.FromSlice(s, labels)
	return data, nil
}

func hidden(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") }

func notAnImage(e os.DirEntry) bool {
	return hidden(e) || !slices.Contains([]string{".jpg", ".jpeg", ".png"}, strings.ToLower(filepath.Ext(e.Name())))
}
