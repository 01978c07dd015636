// What llama.cpp does in its own way.
import { StringDecoder } from "node:string_decoder"
import { createParser } from "eventsource-parser"
import type { Connections } from "./Connections.ts"
import { type Fields, fieldsOf, listOf, parseJson } from "./json.ts"
import type { Remote } from "./providers.ts"

/** The window of one slot. No other server is asked, as each names its window when it refuses a request. */
export const llamaWindow = async ({ url, name }: Remote, connections: Connections): Promise<unknown> => {
  if (connections.software() !== "llama.cpp") return undefined
  const path = url.pathname.replace(/(\/chat\/completions)?\/*$/, "/models") + url.search
  const models = listOf((await connections.get(path)).data).map(fieldsOf)
  return fieldsOf((models.length === 1 ? models[0] : models.find(({ id }) => id === name))?.meta).n_ctx
}

/** Whether a stream of Responses opens as llama.cpp's does, without a field that the protocol requires. */
export const isSparse = (opening: Uint8Array): boolean =>
  /"response\.created".*\n\n/s.test(Buffer.from(opening).toString()) && !Buffer.from(opening).includes('"created_at"')

/** Makes a filter that gives such a stream the indexes and ids that it leaves out. */
export const completeResponses = (): ((chunk: Uint8Array) => Uint8Array) => {
  const decoder = new StringDecoder()
  const ids: Array<unknown> = []
  let output = ""
  const complete = (event: Fields): Fields => {
    if (event.type === "response.created" || event.type === "response.in_progress")
      return { ...event, response: { created_at: 0, model: "", ...fieldsOf(event.response) } }
    const item = fieldsOf(event.item)
    const id = event.item_id ?? item.id ?? item.call_id
    if (id === undefined) return event
    if (!ids.includes(id)) ids.push(id)
    const type = event.type === "response.reasoning_text.delta" ? "response.reasoning_summary_text.delta" : event.type
    return { output_index: ids.indexOf(id), summary_index: 0, ...event, type, item: { id, ...item } }
  }
  const parser = createParser({
    onEvent({ data }) {
      const event = parseJson(data)
      output += `data: ${event === undefined ? data : JSON.stringify(complete(fieldsOf(event)))}\n\n`
    }
  })
  return (chunk) => {
    output = ""
    parser.feed(decoder.write(chunk))
    return Buffer.from(output)
  }
}
