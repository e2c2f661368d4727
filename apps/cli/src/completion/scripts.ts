// Each script asks the command itself, so it needs no update when Baton gains a flag. With no answer it offers files.
export const scripts = {
  bash: `_baton() {
  local line
  COMPREPLY=()
  while IFS= read -r line; do
    COMPREPLY+=("\${line%%$'\\t'*}")
  done < <(baton completion bash --suggest -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _baton baton`,

  zsh: `#compdef baton
_baton() {
  local -a found
  found=(\${(f)"$(baton completion zsh --suggest -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  found=("\${(@)found/$'\\t'/:}")
  if (( $#found )); then _describe baton found; else _files; fi
}
if [[ $funcstack[1] == _baton ]]; then _baton "$@"; else compdef _baton baton; fi`,

  fish: `function __baton_complete
  set -l words (commandline -opc)
  set -l word (commandline -ct)
  set -l found (baton completion fish --suggest -- $words[2..] "$word" 2>/dev/null)
  if set -q found[1]
    printf '%s\\n' $found
  else
    __fish_complete_path "$word"
  end
end
complete -c baton -f -a '(__baton_complete)'`,
};
