export { InvalidArguments } from "./delegation/Arguments.ts"
export type { Evidence, Fact } from "./delegation/Evidence.ts"
export {
  BudgetExhausted,
  ChildCancelled,
  ChildFailed,
  ChildTimedOut,
  DepthExceeded,
  InvalidOutput,
  NoAnswer,
  StorageFailed,
  UnknownSession
} from "./delegation/errors.ts"
export type { Message, ToolCall } from "./delegation/Message.ts"
export type { ErrorResult, Stop, SubagentResult } from "./delegation/Result.ts"
export type { Role } from "./delegation/Role.ts"
export {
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
export type { Tier } from "./delegation/Tier.ts"
export type { BoundTool, ToolDefinition, ToolResult } from "./delegation/Tool.ts"
export type { Tokens, Usage } from "./delegation/Usage.ts"
export { ChangesClash, type Diff, SnapshotFailed, type TurnId, type Undone, Workspace } from "./delegation/Workspace.ts"
export { Delegation, type DelegationOptions, subagent, subagentTool } from "./workers/Delegation.ts"
export * from "./workers/errors.ts"
export type { WorkerChange } from "./workers/Family.ts"
export type { Listing, Page, ResultArguments } from "./workers/inspect.ts"
export type { Worker } from "./workers/Registry.ts"
export type { TurnResult } from "./workers/rootTurn.ts"
export type { SendArguments, Sent } from "./workers/send.ts"
export type { SubagentArguments } from "./workers/spawn.ts"
export type { Deleted, Stopped } from "./workers/stop.ts"
export { type LogId, WorkerStore } from "./workers/WorkerStore.ts"
