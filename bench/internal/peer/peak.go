package peer

import "fmt"

// Peak does the work of the case that was timed last once more, and returns the most bytes that PyTorch had allocated.
// On the CPU it counts only changes, so the script needs a function held, which lists the tensors that outlast the work.
func (p *Python) Peak() (bytes int64, err error) {
	err = p.ask(&bytes, request{Peak: true})
	return bytes, err
}

// Share compares Slate's peak with a peer's, and with the most that it may be of that. A target of 0 is none.
func Share(ours, theirs int64, target float64) string {
	share := float64(ours) / float64(theirs)
	text := fmt.Sprintf("Slate's peak is %.2f of that", share)
	switch {
	case target == 0:
		return text
	case share > target:
		return fmt.Sprint(text, ", which MISSES the target of ", target)
	}
	return fmt.Sprint(text, ", which meets the target of ", target)
}
