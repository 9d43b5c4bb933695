package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"runtime"

	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// The limits of a request.
const (
	maxBodyBytes  = 64 << 10
	maxPoints     = 1024
	maxCoordinate = 1e6 // far below what would overflow in the model
)

type handler struct {
	device tensor.Device
	model  nn.Layer
	turns  chan struct{} // bounds the requests that compute at once, and so the device's memory
}

type answer struct {
	Inside []float32 `json:"inside"` // the probability for each point
}

func newHandler(d tensor.Device, model nn.Layer) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /predict", &handler{device: d, model: model, turns: make(chan struct{}, 2*runtime.GOMAXPROCS(0))})
	return mux
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the body has more than %d bytes: send fewer points at once", maxBodyBytes), http.StatusRequestEntityTooLarge)
		return
	}
	var coordinates []float32
	if err == nil {
		coordinates, err = parse(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	inside, err := h.predict(coordinates)
	if err != nil {
		log.Print(err)
		http.Error(w, "the model failed: see the server's log", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer{inside}) // a client that has gone cannot be told
}

// predict runs in a scope of its own, and shares only the model. All its memory is free again when it returns.
func (h *handler) predict(coordinates []float32) (inside []float32, err error) {
	h.turns <- struct{}{}
	defer func() { <-h.turns }()
	err = tensor.Run(h.device, func(s *tensor.Scope) error {
		logits := nn.Predict(h.model, tensor.FromSlice(s, coordinates, -1, 2))
		inside = tensor.ToSlice[float32](logits.Sigmoid())
		return nil
	})
	return inside, err
}

// parse returns the coordinates of the points in a request, one point after another.
func parse(body []byte) (coordinates []float32, err error) {
	var request struct {
		Points [][]*float64 `json:"points"` // pointers, or a null would pass for 0
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, fmt.Errorf(`the body must be JSON such as {"points": [[0, 0.5]]}: %w`, err)
	}
	if n := len(request.Points); n < 1 || n > maxPoints {
		return nil, fmt.Errorf(`"points" must have from 1 to %d points, not %d`, maxPoints, n)
	}
	for i, point := range request.Points {
		if len(point) != 2 {
			return nil, fmt.Errorf("point %d must have 2 coordinates, not %d", i, len(point))
		}
		for _, x := range point {
			if x == nil || math.Abs(*x) > maxCoordinate {
				return nil, fmt.Errorf("the coordinates of point %d must be numbers within ±%.0f", i, maxCoordinate)
			}
			coordinates = append(coordinates, float32(*x))
		}
	}
	return coordinates, nil
}
