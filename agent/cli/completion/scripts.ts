// Each script passes the typed words to `poolport __complete`, so it stays right after an upgrade.

export const SCRIPTS = {
  bash: `_poolport() {
  local line current=\${COMP_WORDS[COMP_CWORD]}
  COMPREPLY=()
  while IFS= read -r line; do
    case $line in
      :0) compopt -o filenames 2>/dev/null
        while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -f -- "\${current#=}") ;;
      :*) ;;
      *) COMPREPLY+=("\${line%%$'\\t'*}") ;;
    esac
  done < <("$1" __complete "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _poolport poolport kubectl-poolport
`,
  zsh: `#compdef poolport kubectl-poolport
_poolport() {
  local -a lines
  compset -P '--*='
  lines=("\${(@f)$("\${words[1]}" __complete "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  if [[ \${lines[-1]} == :0 ]]; then
    _files
  else
    lines=("\${(@)\${(@)lines[1,-2]#$IPREFIX}/$'\\t'/:}")
    _describe poolport lines
  fi
}
compdef _poolport poolport kubectl-poolport
if [[ \${funcstack[1]} == _poolport ]]; then _poolport; fi
`,
  fish: `function __poolport_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines ($words[1] __complete $words[2..] "$current" 2>/dev/null)
    if test "$lines[-1]" = :0
        __fish_complete_path "$current"
    else
        string match -v ':*' -- $lines
    end
end
complete -c poolport -f -a '(__poolport_complete)'
complete -c kubectl-poolport -f -a '(__poolport_complete)'
`,
};
