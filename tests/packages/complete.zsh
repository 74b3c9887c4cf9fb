# Usage: zsh -f complete.zsh FOLDER LINE
# Prints what an interactive zsh offers for the line, with the completions in the folder.
zmodload zsh/zpty
zpty shell 'TERM=vt100 zsh -fi'
zpty -w shell "LISTMAX=999; LINES=999; fpath=(${(q)1} \$fpath); autoload compinit; compinit -Du; PROMPT=RE''ADY"
# Until the prompt shows, the terminal would take these keys for itself. Ctrl-D lists the choices, and Ctrl-U clears the line.
zpty -r shell text '*READY*'
zpty -w shell "$2"$'\C-d\C-u'"print DO''NE"
zpty -r shell text '*DONE*'
zpty -d shell
setopt extended_glob
text=${text//$'\0'}
print -r -- ${text//$'\e'\[[0-9;?]#[A-Za-z]/ }
