module github.com/slate/slate/internal/cpu/arm

go 1.26.0
