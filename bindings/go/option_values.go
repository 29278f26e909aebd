package ocelli

import "time"

// A DateOrder says how to read a date such as 03/04/2025.
type DateOrder string

const (
	DayFirst   DateOrder = "dmy" // 3 April.
	MonthFirst DateOrder = "mdy" // 4 March.
)

func milliseconds(limit time.Duration) int64 {
	whole := max(limit, 0).Milliseconds()
	if limit%time.Millisecond > 0 {
		whole++
	}
	return whole
}
