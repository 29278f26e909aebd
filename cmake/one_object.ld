/* Joins Rust's section for each function, once the unused ones have gone. With a hundred thousand
   of them in one object, every later step would take binutils minutes on Arm. */
SECTIONS {
    .text 0 : { *(.text .text.*) }
    .rodata 0 : { *(.rodata .rodata.*) }
    .eh_frame 0 : { KEEP(*(.eh_frame)) }
    .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .data 0 : { *(.data .data.*) }
    .bss 0 : { *(.bss .bss.*) }
    .tdata 0 : { *(.tdata .tdata.*) }
    .tbss 0 : { *(.tbss .tbss.*) }
    /DISCARD/ : { *(.llvmbc .llvmcmd .llvm_addrsig) }
}
