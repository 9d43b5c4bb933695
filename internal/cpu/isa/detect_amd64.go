package isa

import "golang.org/x/sys/cpu"

func cpuid(leaf, subleaf uint32) (eax, ebx, ecx, edx uint32)

func detect() []Set {
	const f16c = 1 << 29     // in ECX of leaf 1; x/sys/cpu does not report it
	const intel = 0x756e6547 // "Genu", in EBX of leaf 0
	x, all := &cpu.X86, []Set{{Level: Portable}, {Level: AVX2}, {Level: AVX512}, {AVX512, BF16}, {AVX512, AMX}, {AVX512, SplitAMX}}
	_, vendor, _, _ := cpuid(0, 0)
	_, _, ecx, _ := cpuid(1, 0)
	switch {
	case !x.HasAVX2 || !x.HasFMA || ecx&f16c == 0:
		return all[:1]
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512BW || !x.HasAVX512VL:
		return all[:2]
	case !x.HasAVX512BF16 || !x.HasBMI2:
		return all[:3]
	case x.HasAMXTile && x.HasAMXBF16 && allowAMX():
		return all
	case vendor == intel: // whose vectors multiply float32 faster than bfloat16
		return all[:3]
	}
	return all[:4]
}

// measureCaches reads the list of caches, which Intel and AMD give in one format under different leaves.
func measureCaches(sizes Caches) Caches {
	const (
		intelLeaf, amdLeaf, extendedLeaves = 4, 0x8000001d, 0x80000000
		endOfList, instructionCache        = 0, 2
		mostCaches                         = 8
	)
	for _, leaf := range []uint32{intelLeaf, amdLeaf} {
		if last, _, _, _ := cpuid(leaf&extendedLeaves, 0); leaf > last {
			continue
		}
		for index := range uint32(mostCaches) {
			eax, ebx, ecx, _ := cpuid(leaf, index)
			kind, level := eax&31, eax>>5&7
			if kind == endOfList {
				break
			}
			ways, partitions, line, sets := ebx>>22+1, ebx>>12&1023+1, ebx&4095+1, ecx+1
			size := int(ways * partitions * line * sets)
			switch {
			case level == 1 && kind != instructionCache:
				sizes.L1 = size
			case level == 2:
				sizes.L2 = size
			}
		}
	}
	return sizes
}
