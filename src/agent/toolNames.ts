import { foldName, nearest } from "../delegation/nearest.ts"

const byName = (table: Readonly<Record<string, ReadonlyArray<string>>>): ReadonlyMap<string, string> =>
  new Map(Object.entries(table).flatMap(([ours, names]) => [ours, ...names].map((name) => [foldName(name), ours])))

/** What other agents call the same tools. */
const same = byName({
  read: ["read_file"],
  write: ["write_file", "write_to_file", "create_file"],
  edit: ["replace", "str_replace", "search_replace", "edit_file"],
  grep: ["grep_search", "search_file_content", "search_files"],
  glob: ["glob_file_search"],
  bash: ["shell", "shell_command", "exec_command", "execute_command", "run_shell_command", "run_terminal_cmd"],
  fetch: ["web_fetch", "fetch_url"],
  mcp: ["use_mcp_tool"],
  subagent: ["task", "agent", "spawn_agent"]
})

/** Tools of other agents that do the same job with arguments of another kind. */
const related = byName({
  edit: ["multiedit", "patch", "apply_patch", "apply_diff", "replace_in_file"],
  glob: ["ls", "list", "list_dir", "list_directory", "list_files", "find", "file_search"],
  grep: ["search", "codebase_search"],
  subagent_send: ["send_message", "send_input"],
  subagent_result: ["task_output", "wait", "wait_agent"],
  subagent_delete: ["task_stop", "close_agent"]
})

/** Our name for a tool that a model or an agent file names as another agent does. */
export const ourToolName = (name: string): string | undefined => same.get(foldName(name))

/** The offered tool that an unknown name comes closest to. */
export const similarTool = (name: string, offered: ReadonlyArray<string>): string | undefined => {
  const bare = name.split(/\.|__/).at(-1) ?? name
  const meant = ourToolName(bare) ?? related.get(foldName(bare)) ?? nearest(bare, offered)
  return offered.find((tool) => tool === meant)
}
