import * as Tool from "@effect/ai/Tool"
import * as Toolkit from "@effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { Delegation } from "../delegation/Delegation.ts"
import { callWithMail, withMessages, withoutMailbox } from "../delegation/polling.ts"
import type { Parameters, ToolDefinition } from "../delegation/Tool.ts"
import { toolDefinitions } from "../delegation/tools.ts"

const AnyObject = Schema.Record({ key: Schema.String, value: Schema.Unknown })

type Unchecked = Schema.TypeLiteral<{}, readonly [typeof AnyObject]>

/**
 * Parameters that a model is told of as `jsonSchema`, and that decode as any object. `@effect/ai` fails the whole
 * response over one bad argument, where the tool's own error would let the model correct it.
 */
export const unchecked = (jsonSchema: object): Unchecked => Schema.Struct({}, AnyObject).annotations({ jsonSchema })

/**
 * `@effect/ai-openai` asks for strict schemas, in which every field is required and no object is open. So an optional
 * field may be null, and an object is JSON text. The tools read both.
 */
const strict = ({ properties, required }: Parameters): object => ({
  type: "object",
  properties: Record.map(properties, ({ enum: choices, ...property }, field) => {
    const type = property.type === "object" ? "string" : property.type
    return required.includes(field)
      ? { ...property, type, enum: choices }
      : { ...property, type: [type, "null"], enum: Array.isArray(choices) ? choices.concat(null) : undefined }
  }),
  required: Object.keys(properties),
  additionalProperties: false
})

type SubagentTool<Name extends string> = Tool.Tool<
  Name,
  {
    readonly parameters: Unchecked
    readonly success: typeof AnyObject
    readonly failure: typeof Schema.Never
    readonly failureMode: "error"
  }
>

export const asTool = ({ name, description, parameters }: ToolDefinition): SubagentTool<string> =>
  Tool.make(name, { description, success: AnyObject }).setParameters(unchecked(strict(parameters)))

type SubagentTools = {
  readonly [Name in `subagent${"" | "_send" | "_list" | "_result" | "_delete"}`]: SubagentTool<Name>
}

/** The five subagent tools, to offer as they are or to `Toolkit.merge` with your own. A failure is a result that the model reads. */
export const SubagentToolkit = Toolkit.make(
  ...toolDefinitions([], { background: true }).map(withoutMailbox).map(asTool)
) as unknown as Toolkit.Toolkit<SubagentTools>

/** The handlers of `SubagentToolkit` for one parent. Outcomes that it has yet to read come as `messages` of its next result. */
export const subagentHandlers = (parentId: string): Layer.Layer<Tool.HandlersFor<SubagentTools>, never, Delegation> =>
  SubagentToolkit.toLayer(
    Effect.map(Delegation, (delegation) =>
      Record.map(
        SubagentToolkit.tools,
        ({ name }) =>
          (args: unknown) =>
            Effect.map(callWithMail(delegation, parentId, { name, args }), withMessages)
      )
    )
  )
