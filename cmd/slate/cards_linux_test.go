package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

const stubbedVariable = "SLATE_TEST_STUBBED"

// stubLibraries builds each library in a folder named for its version.
func stubLibraries(t *testing.T) string {
	root := t.TempDir()
	cudatest.Stub(t, filepath.Join(root, "driver", "libcuda.so.1"), "driver", cudatest.DriverSource)
	for version, cards := range map[[2]int]string{{12, 4}: "50,60,70,75,80,90", {12, 9}: "50,60,70,75,80,90,100,120", {13, 0}: "75,80,90,100,120"} {
		dir := filepath.Join(root, fmt.Sprintf("%d.%d", version[0], version[1]))
		cudatest.Stub(t, fmt.Sprintf("%s/libnvrtc.so.%d", dir, version[0]), "nvrtc", fmt.Sprintf(`static int cards[] = {%s};
			int nvrtcVersion(int* a, int* b) { *a = %d, *b = %d; return 0; }
			int nvrtcGetNumSupportedArchs(int* n) { *n = sizeof cards / 4; return 0; }
			int nvrtcGetSupportedArchs(int* to) { __builtin_memcpy(to, cards, sizeof cards); return 0; }`, cards, version[0], version[1]))
		cudatest.Stub(t, fmt.Sprintf("%s/libcublasLt.so.%d", dir, version[0]), "cublas",
			fmt.Sprintf("long cublasLtGetVersion() { return %d; }", 10000*version[0]+100*version[1]))
	}
	for name, version := range map[string]int{"old": 0x09_01_00, "volta": 0x09_0a_02, "good": 0x09_0f_00, "cu13": 0x09_14_00, "lone": 0} {
		// Like the real one, it asks its graph library, which it opens by name.
		cudatest.Stub(t, filepath.Join(root, name, "libcudnn.so.9"), "cudnn", `#include <dlfcn.h>
			long cudnnGetVersion() {
				char* v = dlsym(dlopen("libcudnn_graph.so.9", RTLD_LAZY), "cudnn_graph_version");
				return 10000 * v[2] + 100 * v[1] + v[0];
			}
			long cudnnGetCudartVersion() { return dlsym(dlopen("libcudnn_graph.so.9", RTLD_LAZY), "asked") ? 13000 : 12090; }`)
		graph := fmt.Sprintf("const int cudnn_graph_version = %d;", version)
		if name == "cu13" {
			graph += `const char asked[] = "cuCtxSynchronize_v2";`
		}
		if version != 0 {
			cudatest.Stub(t, filepath.Join(root, name, "libcudnn_graph.so.9"), "none", graph)
		}
	}
	return root
}

func reportMachine() {
	d, _ := openDevice("auto", console.New(os.Stdout))
	fmt.Printf("trains on %v in %v, with %v\n", d, computeType("auto", d), tensor.Devices())
	for _, found := range cuda.Survey() {
		fmt.Printf("%s: %s\n", found.Name, describe(found))
	}
}

func TestCardsAndTheirLibraries(t *testing.T) {
	testenv.Unhurried(t)
	if os.Getenv(stubbedVariable) != "" {
		reportMachine()
		return
	}
	root := stubLibraries(t)
	for name, c := range map[string]struct {
		cuda, cards, init string
		loader, listed    string // folders on the loader's path, and in SLATE_CUDA_PATH
		want              []string
	}{
		"H100":             {"13000", "090", "", "", "12.9 13.0", []string{"cuda:0 in bfloat16", "NVRTC: 13.0"}},
		"T4":               {"13000", "075", "", "", "13.0", []string{"cuda:0 in float32"}},
		"V100":             {"13000", "070", "", "", "13.0 12.4", []string{"cuda:0 in float32", "NVRTC: 12.4", "cuBLASLt: 12.4"}},
		"V100 with 13":     {"13000", "070", "", "", "13.0", []string{"using the CPU", "13.0, which cannot compile for the Stub (compute capability 7.0)", "nvidia-cuda-nvrtc-cu12"}},
		"RTX 50":           {"12080", "120", "", "", "12.4 12.9", []string{"cuda:0 in bfloat16", "NVRTC: 12.9", "cuBLASLt: 12.9"}},
		"RTX 50 with 12.4": {"12080", "120", "", "", "12.4", []string{"using the CPU", "--upgrade nvidia-cuda-nvrtc-cu12"}},
		"both served":      {"13000", "120070", "", "", "13.0 12.4 12.9", []string{"[cpu cuda:0 cuda:1]", "NVRTC: 12.9"}},
		"one served":       {"13000", "120070", "", "", "13.0", []string{"[cpu cuda:0]", "cuda:1: missing: NVRTC"}},
		"Maxwell":          {"12040", "052", "", "", "12.4", []string{"using the CPU", "the oldest that will do is 6.0"}},
		"upgraded driver":  {"13000", "090", "803", "", "13.0", []string{"using the CPU", "so reboot"}},
		"old driver":       {"11080", "075", "", "", "12.4", []string{"using the CPU", "runs only CUDA 11.8"}},
		"no card":          {"13000", "", "100", "", "13.0", []string{"^trains on cpu"}},
		"old cuDNN":        {"13000", "090", "", "old", "13.0", []string{"is version 9.1.0, and 9.10.2"}},
		"hidden cuDNN":     {"13000", "090", "", "old good", "13.0", []string{"cuDNN: 9.15.0"}},
		"V100, new cuDNN":  {"13000", "070", "", "good", "12.4", []string{"9.15.0, which has no kernels for", "nvidia-cudnn-cu12==9.10.*"}},
		"V100, two cuDNNs": {"13000", "070", "", "good volta", "12.4", []string{"cuDNN: 9.10.2"}},
		"cuDNN for 13":     {"13000", "090", "", "cu13 good", "13.0", []string{"cuDNN: 9.20.0"}},
		"13 on 12":         {"12080", "090", "", "cu13", "12.9", []string{"is built for CUDA 13, which the driver cannot run", "nvidia-cudnn-cu12"}},
		"13 before 12":     {"12080", "090", "", "cu13 good", "12.9", []string{"cuDNN: 9.15.0"}},
		"lone cuDNN":       {"13000", "090", "", "lone", "13.0", []string{"has no libcudnn_graph.so.9 beside it"}},
	} {
		t.Run(name, func(t *testing.T) {
			in := func(folders string) string {
				return root + "/" + strings.Join(strings.Fields(folders), ":"+root+"/")
			}
			// A second copy is found under CUDA_HOME, after the loader's.
			first, second, _ := strings.Cut(c.loader, " ")
			home := t.TempDir()
			if err := os.Symlink(filepath.Join(root, second), filepath.Join(home, "lib")); err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCardsAndTheirLibraries$")
			cmd.Env = []string{stubbedVariable + "=1", "STUB_CUDA=" + c.cuda, "STUB_CARDS=" + c.cards, "STUB_INIT=" + c.init,
				"SLATE_CUDA_PATH=" + in("driver "+c.listed), "LD_LIBRARY_PATH=" + in(first), "CUDA_HOME=" + home, "HOME=" + home}
			output, err := cmd.CombinedOutput()
			for _, want := range c.want {
				if err != nil || !strings.Contains("^"+string(output), want) {
					t.Errorf("want %q, and got error %v with:\n%s", want, err, output)
				}
			}
		})
	}
}
