import { flag, integer, many, number, one, optional, override, text, tier, toggle } from "./Parameter.ts"
import { type Subcommand, subcommand } from "./Subcommand.ts"

const host = {
  model: flag(text, "model", "NAME", "The model, as provider/name"),
  sandbox: flag(tier, "sandbox", "TIER", "read-only, workspace-write or danger-full-access"),
  network: override("network", "Let commands use the network under workspace-write"),
  parallel: flag(integer, "parallel", "N", "Children of one parent that run at once, from 1 to 9")
}
const turn = { workspace: flag(text, "workspace", "DIR", "The project, if not the current directory"), ...host }

const json = toggle("json", "Print JSON")
const resume = flag(text, "session", "ID", "Continue this session, or create it under this id")
const within = flag(text, "session", "ID", "The session that the worker is in")
const earlier = flag(integer, "turn", "N", "That turn, counting from 1, instead of the latest")
const eitherKind = "A session's id, or a worker's id or name"

export const commands: ReadonlyArray<Subcommand> = [
  subcommand(
    "run",
    "Work on one prompt and print the answer",
    { words: many("PROMPT", "What to do. Piped input is added to it"), session: resume, json, ...turn },
    async () => (await import("./run.ts")).run
  ),
  subcommand(
    "demo",
    "Watch delegation at work, with a scripted model and no set-up",
    {},
    async () => (await import("./demo/demo.ts")).demo
  ),
  subcommand(
    "chat",
    "Hold a conversation, and steer its workers as they run",
    { session: resume, ...turn },
    async () => (await import("./chat/chat.ts")).chat
  ),
  subcommand(
    "serve",
    "Run the WebSocket daemon on loopback",
    { port: flag(integer, "port", "N", "The port. By default, a free one"), ...host },
    async () => (await import("./serve.ts")).serve
  ),
  subcommand(
    "mcp",
    "Offer the subagent tools to an MCP client over stdio",
    {
      session: resume,
      wait: flag(number, "wait", "SECONDS", "How long a call may block: 50 by default, 0 for no limit"),
      ...turn
    },
    async () => (await import("./mcp.ts")).mcp
  ),
  subcommand(
    "ls",
    "List sessions and their workers, newest first",
    {
      session: optional("SESSION", "List all the workers of this session"),
      limit: flag(integer, "limit", "N", "List this many sessions. The default is 20"),
      all: toggle("all", "List every session and worker"),
      json
    },
    async () => (await import("./ls.ts")).ls
  ),
  subcommand(
    "show",
    "Print a session or a worker in full",
    { target: one("TARGET", eitherKind), steps: toggle("steps", "List its tool calls too"), session: within, json },
    async () => (await import("./show.ts")).show
  ),
  subcommand(
    "diff",
    "Print what the latest turn of a session or a worker changed, as a patch",
    { target: one("TARGET", eitherKind), turn: earlier, session: within, json },
    async () => (await import("./diff.ts")).diff
  ),
  subcommand(
    "undo",
    "Reverse that turn and keep later edits. A second undo brings it back",
    { target: one("TARGET", eitherKind), turn: earlier, session: within, json },
    async () => (await import("./undo.ts")).undo
  ),
  subcommand(
    "logs",
    "Print the log, or one session's or worker's part of it",
    {
      target: optional("TARGET", eitherKind),
      session: flag(text, "session", "ID", "Keep to this session"),
      follow: toggle("follow", "Go on printing new lines"),
      json
    },
    async () => (await import("./logs.ts")).logs
  ),
  subcommand(
    "send",
    "Queue a message for a worker",
    {
      worker: one("WORKER", "Its id or name"),
      words: many("MESSAGE", "What to tell it. Piped input is added to it"),
      trigger: toggle("trigger", "Start a turn if the worker is idle"),
      session: within,
      json,
      ...host
    },
    async () => (await import("./send.ts")).send
  ),
  subcommand(
    "cancel",
    "Stop the turn of a session, or of one worker",
    { target: one("TARGET", eitherKind), session: within, json },
    async () => (await import("./cancel.ts")).cancel
  ),
  subcommand(
    "rm",
    "Delete sessions or workers",
    {
      targets: many("TARGET", eitherKind),
      olderThan: flag(text, "older-than", "AGE", "Delete the sessions last active before, say, 30d or 12h"),
      session: within,
      json
    },
    async () => (await import("./rm.ts")).rm
  ),
  subcommand(
    "memory",
    "Print the notes that sessions in this project are shown",
    { clear: toggle("clear", "Then delete them all, yours too"), workspace: turn.workspace, json },
    async () => (await import("./memory.ts")).memory
  ),
  subcommand(
    "doctor",
    "Check the config, model, sandbox, home and roles",
    { online: toggle("online", "Also send the model one small request"), json, ...turn },
    async () => (await import("./doctor.ts")).doctor
  )
]
