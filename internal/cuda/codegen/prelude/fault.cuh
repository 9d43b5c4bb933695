__device__ __noinline__ void noteFault(Fault* fault, u64 mark, int access, int axis, idx program, idx lane, i64 index) {
  if (*(volatile u64*)&fault->mark != 0 || atomicCAS(&fault->mark, 0ull, mark) != 0) return;
  fault->access = access, fault->axis = axis, fault->program = program, fault->lane = lane, fault->index = index;
}

// A Checker tests one program's computed indices, and notes a fault for one that is out of range.
struct Checker {
  Fault* fault;
  u64 mark;
  idx program;
  DEV bool operator()(i64 index, idx size, int access, int axis, idx lane) const {
    if (u64(index) < size) return true;
    noteFault(fault, mark, access, axis, program, lane, index);
    return false;
  }
};
