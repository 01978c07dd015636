export { type LanguageModelHostOptions, languageModelHost, languageModelTurn } from "./ai/host.ts"
export { SubagentToolkit, subagentHandlers } from "./ai/toolkit.ts"
