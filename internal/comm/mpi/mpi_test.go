package mpi

import (
	"slices"
	"strings"
	"testing"
)

func TestLaunched(t *testing.T) {
	for env, want := range map[string]struct {
		ranks   int
		refusal string
	}{
		"":                              {},
		"OMPI_COMM_WORLD_SIZE=1":        {ranks: 1},
		"OMPI_COMM_WORLD_SIZE=many":     {},
		"SLURM_NTASKS=8 SLURM_PROCID=0": {},
		"SLURM_STEP_NUM_TASKS=1":        {},
		"SLURM_STEP_NUM_TASKS=8":        {ranks: 8},

		"SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=4000":             {},
		"SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=16":         {ranks: 16},
		"MPI_LOCALNRANKS=1 PMI_SIZE=1":                           {},
		"MPI_LOCALNRANKS=2 PMI_SIZE=4 SLURM_STEP_NUM_TASKS=2":    {refusal: "MPICH"},
		"MPI_LOCALNRANKS=2 PMI_SIZE=2 I_MPI_HYDRA_TOPOLIB=hwloc": {refusal: "Intel MPI"},
		"MV2_COMM_WORLD_RANK=0":                                  {refusal: "MVAPICH"},
	} {
		variables := map[string]string{}
		for setting := range strings.FieldsSeq(env) {
			name, value, _ := strings.Cut(setting, "=")
			variables[name] = value
		}
		ranks, err := Launched(func(name string) string { return variables[name] })
		if ranks != want.ranks || (err != nil) != (want.refusal != "") || err != nil && !strings.Contains(err.Error(), want.refusal) {
			t.Errorf("%q gives %d ranks and error %v, want %v", env, ranks, err, want)
		}
	}
}

func TestOnlyKnownLibrariesAreAccepted(t *testing.T) {
	for version, refusal := range map[string]string{
		"Open MPI v4.1.4, package: Debian OpenMPI":       "",
		"Open MPI v5.0.7, package: Open MPI":             "",
		"Open MPI v2.1.1, package: Open MPI":             `"Open MPI v2.1.1"`,
		"Open MPI v6.0.0, package: Open MPI":             `"Open MPI v6.0.0"`,
		"MPICH Version:\t4.0.2\nMPICH Release date:\tun": `"MPICH Version: 4.0.2"`,
		"Intel(R) MPI Library 2021.9 for Linux* OS\n":    "Intel(R) MPI Library",
	} {
		err := checkVersion("libmpi.so", version)
		if (err != nil) != (refusal != "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%q gives error %v, want %s", version, err, refusal)
		}
	}
}

func TestShareOfCores(t *testing.T) {
	all, left, right := []byte{1, 1, 1, 1, 1, 1}, []byte{1, 1, 1, 0, 0, 0}, []byte{0, 0, 0, 1, 1, 1}
	for _, c := range []struct {
		ranks [][]byte
		want  int
	}{
		{[][]byte{all}, 6},
		{[][]byte{all, all, all}, 2},
		{[][]byte{left, right}, 3},
		{[][]byte{right, left, left, left}, 3},
		{[][]byte{left, left, left, left, right}, 1},
	} {
		if got := shareOf(c.ranks[0], slices.Concat(c.ranks...)); got != c.want {
			t.Errorf("the first of %v gets %d cores, want %d", c.ranks, got, c.want)
		}
	}
}
