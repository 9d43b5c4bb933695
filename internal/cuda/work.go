package cuda

import (
	"errors"

	"github.com/slate/slate/internal/device"
)

// MatMul multiplies matrices.
func (q *Queue) MatMul(*device.MatMul) error { return errors.ErrUnsupported }

// Attention runs the forward pass.
func (q *Queue) Attention(*device.Attention) error { return errors.ErrUnsupported }

// AttentionBackward runs the backward pass.
func (q *Queue) AttentionBackward(*device.Attention, *device.AttentionGrads) error {
	return errors.ErrUnsupported
}

// Sort orders rows.
func (q *Queue) Sort(*device.Sort) error { return errors.ErrUnsupported }
