export { InvalidArguments } from "./delegation/Arguments.ts"
export { Delegation, type DelegationOptions, subagent, subagentTool } from "./delegation/Delegation.ts"
export type { Event, Listener } from "./delegation/Event.ts"
export type { Evidence, Fact } from "./delegation/Evidence.ts"
export {
  BudgetExhausted,
  ChildCancelled,
  ChildFailed,
  ChildTimedOut,
  DepthExceeded,
  InvalidOutput,
  MailboxFull,
  NameTaken,
  NoAnswer,
  NotPermitted,
  NotRetained,
  RateLimited,
  SessionBusy,
  StorageFailed,
  type SubagentError,
  TranscriptFull,
  TurnCancelled,
  TurnFailed,
  UnknownSession,
  UnknownWorker,
  VerifyFailed
} from "./delegation/errors.ts"
export type { Grant } from "./delegation/Grant.ts"
export type { Listing, Page, ResultArguments } from "./delegation/inspect.ts"
export type { Message, ToolCall } from "./delegation/Message.ts"
export { type Person, type Response, UnknownQuestion } from "./delegation/Questions.ts"
export type { ErrorResult, SubagentResult } from "./delegation/Result.ts"
export type { Role } from "./delegation/Role.ts"
export type { TurnResult } from "./delegation/rootTurn.ts"
export {
  type Acting,
  type ChildSession,
  type Host,
  type HostError,
  type OutputCheck,
  type Reflection,
  type Reply,
  type Round,
  type Session,
  SessionHost,
  type Turn
} from "./delegation/SessionHost.ts"
export type { SendArguments, Sent } from "./delegation/send.ts"
export type { Started } from "./delegation/spawn.ts"
export type { Deleted, Stopped } from "./delegation/stop.ts"
export type { Tier } from "./delegation/Tier.ts"
export type { BoundTool, ToolDefinition, ToolResult } from "./delegation/Tool.ts"
export type { WorkerChange } from "./delegation/Tree.ts"
export type { SubagentArguments } from "./delegation/task.ts"
export type { Tokens, Usage } from "./delegation/Usage.ts"
export type { Stop, Worker } from "./delegation/Worker.ts"
export { type LogId, WorkerStore } from "./delegation/WorkerStore.ts"
export {
  ChangesClash,
  type Copies,
  type Copy,
  type Diff,
  type Merge,
  type Merged,
  SnapshotFailed,
  type TurnId,
  type Undone,
  Workspace
} from "./delegation/Workspace.ts"
