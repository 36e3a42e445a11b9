import {
  findNodeAtLocation,
  getNodeValue,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from 'jsonc-parser';
import * as z from '../../model/zod.js';
import { lineIndex } from '../transform/positions.js';
import { TsconfigFault } from '../volume.js';

const text = z.nullish(z.string());
const flag = z.nullish(z.boolean());
const texts = z.nullish(z.array(z.string()));

/** What a build reads of a tsconfig. The project's TypeScript reads the rest by itself. */
const schema = z.object({
  extends: z.nullish(z.union([z.string(), z.array(z.string())])),
  files: texts,
  include: texts,
  exclude: texts,
  references: z.nullish(z.array(z.object({ path: z.string() }))),
  compilerOptions: z.nullish(
    z.object({
      ...{ baseUrl: text, outDir: text, rootDir: text, rootDirs: texts },
      paths: z.nullish(z.record(z.string(), z.array(z.string()))),
      ...{ jsx: text, jsxFactory: text, jsxFragmentFactory: text, jsxImportSource: text },
      ...{ module: text, target: text, allowJs: flag, verbatimModuleSyntax: flag },
      ...{ emitDecoratorMetadata: flag, experimentalDecorators: flag, useDefineForClassFields: flag },
    }),
  ),
});

export type TsconfigText = z.infer<typeof schema>;

export function parseTsconfig(file: string, source: string): TsconfigText {
  const fault = (offset: number, why: string) => new TsconfigFault(file, lineIndex(source)(offset), why);
  const errors: ParseError[] = [];
  const tree = parseTree(source, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const words = printParseErrorCode(errors[0].error).replace(/(?<=.)[A-Z]/g, ' $&');
    throw fault(errors[0].offset, `Invalid JSON: ${words.toLowerCase()}`);
  }
  const checked = schema.safeParse(tree ? getNodeValue(tree) : {});
  if (checked.success) return checked.data;
  const issue = checked.error.issues[0]!;
  const place = issue.path as (string | number)[];
  const expected = 'expected' in issue ? issue.expected.replace('record', 'object') : 'string or array';
  const why = `${place.join('.') || 'A tsconfig'} must be of type ${expected}`;
  throw fault(findNodeAtLocation(tree!, place)?.offset ?? 0, why);
}
