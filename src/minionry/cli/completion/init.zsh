function _minionry {
    local -a lines finished folders
    lines=("${(@f)$(command minionry --complete zsh "${(j: :)words[1,CURRENT]}" 2>/dev/null </dev/null)}")
    if [[ -n $lines[1] ]]; then compset -P "$lines[1]"; fi
    shift lines
    finished=(${lines:#*/})
    folders=(${(M)lines:#*/})
    _describe minionry finished -- folders -S ''
}

if (( ! $+functions[compdef] )); then autoload -Uz compinit && compinit -i; fi
compdef _minionry minionry
