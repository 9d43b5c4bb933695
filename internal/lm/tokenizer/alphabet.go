package tokenizer

// byteRunes is GPT-2's spelling of bytes in a vocabulary: a visible Latin-1 character stands
// for itself, and the other bytes take the code points from U+0100 up, in order.
var byteRunes, runeBytes = alphabet()

func alphabet() (runes [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte, 256)
	spare := rune(0x100)
	for b := range rune(256) {
		runes[b] = b
		if b <= ' ' || 0x7F <= b && b <= 0xA0 || b == 0xAD {
			runes[b] = spare
			spare++
		}
		bytes[runes[b]] = byte(b)
	}
	return runes, bytes
}

// unspell returns the bytes that a vocabulary entry stands for.
// An entry with a character outside the alphabet stands for itself, and ok is false.
func unspell(entry string) (text string, ok bool) {
	raw := make([]byte, 0, len(entry))
	for _, r := range entry {
		b, ok := runeBytes[r]
		if !ok {
			return entry, false
		}
		raw = append(raw, b)
	}
	return string(raw), true
}
