// A one-layer Llama whose weights are computed from a table, with no training. It has no judgement, but a server
// tokenizes, templates, caches, samples and streams it as it does any model. Apart from the table's words, a byte is a token.

import { field, gguf, type Tensor } from "./gguf.ts"

const end = "<|im_end|>"

const call = (name: string, args: object): ReadonlyArray<string> => [
  "<tool_call>",
  `\n{"name": "${name}", "arguments": ${JSON.stringify(args)}}\n`,
  "</tool_call>",
  end
]

/** What a task says to get each behaviour. */
export const cues = { delegate: "@delegate", read: "@read", ramble: "@ramble", write: "@write", secret: "ZEBRA" }

export const noTask = "Nothing was asked."

/** A call that takes many tokens to write. */
const longCall = [
  "Writing.",
  "<tool_call>",
  '\n{"name": "write", "arguments": {"path": "long.txt", "content": "',
  ...Array.from({ length: 80 }, (_, index) => `(line ${index})`),
  '"}}\n',
  "</tool_call>",
  end
]

/** Of the rules whose cue is anywhere in the prompt, the last decides the reply. Each piece of a reply is one token. */
const rules: ReadonlyArray<readonly [cue: string, reply: ReadonlyArray<string>]> = [
  ["<|im_start|>", [noTask, end]],
  [cues.delegate, call("subagent", { prompt: cues.read })],
  [cues.read, call("read", { path: "notes.txt" })],
  [cues.ramble, ["on…", "and…", "on…"]],
  [cues.write, longCall],
  ["<tool_response>", ["Finished.", end]],
  [cues.secret, [cues.secret, end]]
]

const words = [...new Set(rules.flatMap(([cue, reply]) => [cue, ...reply]))]
const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${Buffer.of(byte).toString("hex").toUpperCase()}>`)
const vocabulary = [...words, ...bytes, "▁", "<unk>"]

/** GGUF's numbers for a control token, one that is matched whole, a byte, the unknown token and an ordinary one. */
const typeOf = (token: string): number =>
  token.startsWith("<|") ? 3 : words.includes(token) ? 4 : bytes.includes(token) ? 6 : token === "<unk>" ? 2 : 1

// The residual stream: which word this token is, or none; a constant; and which rule attention has found.
const width = 128
const wordAxis = (token: string): number => (words.includes(token) ? words.indexOf(token) : words.length)
const constantAxis = words.length + 1
const ruleAxis = (rule: number): number => constantAxis + 1 + rule
/** Rotary embedding barely turns the last axis of a head, so a score on it does not depend on distance. */
const stillAxis = width - 1
/** What normalisation makes of each of an embedding's two ones. */
const unit = Math.sqrt(width / 2)

type Cell = readonly [row: number, column: number, value: number]

const matrix = (rows: number, cells: ReadonlyArray<Cell> = []): Tensor => {
  const values = new Float32Array(rows * width)
  for (const [row, column, value] of cells) values[row * width + column] = value
  return { shape: [width, rows], values }
}

const norm: Tensor = { shape: [width], values: new Float32Array(width).fill(1) }

/** A token scores for following the current one, for being in the found rule's reply, and a little for opening it. */
const logits = rules.flatMap(([, reply], rule) =>
  reply.flatMap((token, index): ReadonlyArray<Cell> => {
    const [row, previous] = [vocabulary.indexOf(token), reply[index - 1]]
    const inReply: Cell = [row, ruleAxis(rule), token === reply[0] ? 15 : 10]
    return previous === undefined ? [inReply] : [inReply, [row, wordAxis(previous), 20]]
  })
)

const tensors: Record<string, Tensor> = {
  "token_embd.weight": matrix(
    vocabulary.length,
    vocabulary.flatMap(
      (token, row): ReadonlyArray<Cell> => [
        [row, wordAxis(token), 1],
        [row, constantAxis, 1]
      ]
    )
  ),
  "blk.0.attn_norm.weight": norm,
  // Every position asks the same question, and each cue outbids the one before it by far.
  "blk.0.attn_q.weight": matrix(width, [[stillAxis, constantAxis, 1]]),
  "blk.0.attn_k.weight": matrix(
    width,
    rules.map(([cue], rule) => [stillAxis, wordAxis(cue), 4 * (rule + 1)])
  ),
  "blk.0.attn_v.weight": matrix(
    width,
    rules.map(([cue], rule) => [rule, wordAxis(cue), 1 / unit])
  ),
  "blk.0.attn_output.weight": matrix(
    width,
    rules.map((_, rule) => [ruleAxis(rule), rule, 1])
  ),
  "blk.0.ffn_norm.weight": norm,
  "blk.0.ffn_gate.weight": matrix(width),
  "blk.0.ffn_up.weight": matrix(width),
  "blk.0.ffn_down.weight": matrix(width),
  "output_norm.weight": norm,
  "output.weight": matrix(vocabulary.length, logits)
}

/** The model's file, with `template` as its Jinja chat template. */
export const modelFile = (template: string): Buffer =>
  gguf(
    {
      "general.architecture": field.text("llama"),
      "general.file_type": field.unsigned(0),
      "llama.block_count": field.unsigned(1),
      "llama.context_length": field.unsigned(2 ** 17),
      "llama.embedding_length": field.unsigned(width),
      "llama.feed_forward_length": field.unsigned(width),
      "llama.attention.head_count": field.unsigned(1),
      "llama.attention.head_count_kv": field.unsigned(1),
      "llama.attention.layer_norm_rms_epsilon": field.float(1e-6),
      "llama.rope.freq_base": field.float(1e12),
      "tokenizer.chat_template": field.text(template),
      "tokenizer.ggml.model": field.text("llama"),
      "tokenizer.ggml.tokens": field.list(vocabulary.map(field.text)),
      "tokenizer.ggml.token_type": field.list(vocabulary.map(typeOf).map(field.signed)),
      "tokenizer.ggml.scores": field.list(vocabulary.map(() => field.float(0))),
      "tokenizer.ggml.bos_token_id": field.unsigned(vocabulary.indexOf("<|im_start|>")),
      "tokenizer.ggml.eos_token_id": field.unsigned(vocabulary.indexOf(end)),
      "tokenizer.ggml.unknown_token_id": field.unsigned(vocabulary.indexOf("<unk>")),
      "tokenizer.ggml.add_bos_token": field.flag(false),
      "tokenizer.ggml.add_space_prefix": field.flag(false)
    },
    tensors
  )
