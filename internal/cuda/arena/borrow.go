package arena

import "github.com/slate/slate/internal/device"

// Borrow lends use a workspace from scratch, or the address 0 if it needs no bytes.
// The workspace stays good for all the work that use queues.
func Borrow(scratch device.Allocator, bytes int, use func(device.Ptr) error) error {
	if bytes == 0 {
		return use(0)
	}
	p, err := scratch.Alloc(bytes)
	if err != nil {
		return err
	}
	defer scratch.Free(p, bytes)
	return use(p)
}
