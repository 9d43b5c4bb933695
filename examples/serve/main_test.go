package main

import (
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

const clients = 20

func start(t *testing.T, d tensor.Device) *httptest.Server {
	model, err := train(d)
	tensortest.Must(t, err)
	for _, p := range nn.Params(model) {
		t.Cleanup(p.Release)
	}
	server := httptest.NewServer(newHandler(d, model))
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = clients
	t.Cleanup(server.Close)
	return server
}

func post(server *httptest.Server, body string) (status int, text string) {
	response, err := server.Client().Post(server.URL+"/predict", "application/json", strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(data)
}

// request has some points outside the circle, and then one inside.
func request(outside int) string {
	return `{"points": [` + strings.Repeat("[1, -1.5], ", outside) + `[0.5, 0]]}`
}

// load sends requests of many sizes from all the clients at once, and checks the answers.
func load(t *testing.T, server *httptest.Server, requests int) {
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			for i := client; i < requests; i += clients {
				var got answer
				outside := i % 23
				_, text := post(server, request(outside))
				err := json.Unmarshal([]byte(text), &got)
				right := err == nil && len(got.Inside) == outside+1 && got.Inside[outside] > 0.9
				for j := 0; right && j < outside; j++ {
					// With dropout left on, equal points would get different answers.
					right = got.Inside[j] < 0.1 && math.Abs(float64(got.Inside[j]/got.Inside[0])-1) < 1e-3
				}
				if !right {
					t.Errorf("request %d got %s", i, text)
					return
				}
			}
		})
	}
	all.Wait()
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsFlat(t *testing.T) {
	testenv.Cores(t, 2)
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		requests := 10_000
		if testing.Short() {
			requests = 1000
		}
		server := start(t, d)
		idle := d.Memory().InUseBytes
		load(t, server, 1000)
		heap, reserved := liveHeap(), d.Memory().ReservedBytes
		load(t, server, requests)
		heap, after := liveHeap()-heap, d.Memory()
		t.Logf("over %d requests the heap grew by %d bytes, the device's bytes in use by %d, and those reserved from %d to %d",
			requests, heap, after.InUseBytes-idle, reserved, after.ReservedBytes)
		// The pool may hold blocks for more requests at once than the first load happened to reach.
		if heap > 256<<10 || after.InUseBytes != idle || after.ReservedBytes > 2*reserved+2<<20 {
			t.Error("that is not flat")
		}
	})
}

func TestBadRequests(t *testing.T) {
	server := start(t, tensor.CPU())
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{``, http.StatusBadRequest, "must be JSON"},
		{request(0) + "x", http.StatusBadRequest, "must be JSON"},
		{`{"points": [["1", 2]]}`, http.StatusBadRequest, "must be JSON"},
		{`{"inputs": [[1, 2]]}`, http.StatusBadRequest, "from 1 to 1024 points, not 0"},
		{request(maxPoints), http.StatusBadRequest, "not 1025"},
		{`{"points": [[1, 2], [3]]}`, http.StatusBadRequest, "point 1 must have 2 coordinates"},
		{`{"points": [[1, null]]}`, http.StatusBadRequest, "must be numbers"},
		{`{"points": [[1, 1e300]]}`, http.StatusBadRequest, "must be numbers"},
		{request(8000), http.StatusRequestEntityTooLarge, "more than 65536 bytes"},
		{request(maxPoints - 1), http.StatusOK, "inside"},
	} {
		if status, text := post(server, c.body); status != c.status || !strings.Contains(text, c.want) {
			t.Errorf("%.40q got %d %.200q, want %d with %q", c.body, status, text, c.status, c.want)
		}
	}
}
