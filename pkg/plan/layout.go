package plan

type layout struct{}
