package explain

// RecordUpTo is Record with another limit of events.
var RecordUpTo = recordUpTo
