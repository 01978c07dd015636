import { isAscii, isUtf8 } from "node:buffer"
import * as Schema from "@effect/schema/Schema"
import { requireOwnText } from "./content.ts"
import { loadText, maxFileBytes } from "./files.ts"
import { splice } from "./splice.ts"
import { fileAliases, Path, SystemText, type WorkTool, workTool } from "./WorkTool.ts"
import { change } from "./write.ts"

export const edit: WorkTool = workTool(
  "edit",
  "Replace one exact piece of text in a file. Read the file first.",
  Schema.Struct({
    path: Path,
    old: SystemText(maxFileBytes, "Unique, without line numbers"),
    new: Schema.String,
    replace_all: Schema.optional(Schema.Boolean)
  }),
  {
    aliases: {
      path: fileAliases,
      old: ["old_string", "old_str", "old_text", "search"],
      new: ["new_string", "new_str", "new_text", "replace", "replacement"],
      replace_all: ["allow_multiple"]
    }
  },
  (args, context) =>
    change(args.path, context, (real) => {
      const file = loadText(real, "edit")
      const bytes = splice(file, args.old, args.new, args.replace_all)
      // An `old` that is not ASCII has matched, so that part of the file is UTF-8.
      if (!isUtf8(file) && isAscii(Buffer.from(args.old)) && !isAscii(Buffer.from(args.new))) {
        throw new Error("it is not UTF-8, so `new` may have only ASCII. For more, use iconv in bash")
      }
      requireOwnText(args.new, file.toString())
      return { bytes, isKnown: context.seen.knowledge(real, file) === "whole", result: (name) => `Edited ${name}.` }
    })
)
