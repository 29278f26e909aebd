module ocelli

go 1.24
