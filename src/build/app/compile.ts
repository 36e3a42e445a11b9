// One TypeScript file of an app, to JavaScript that Node runs as it is.
import path from 'node:path';
import { messageOf } from '../../model/errors.js';
import { decodeLossy } from '../../model/text.js';
import type { Project } from '../project.js';
import type { FolderFile } from '../scan.js';
import { transformInput } from '../source.js';
import { lower } from '../transform/compilers.js';
import type { TransformInput } from '../transform/types.js';
import type { Route, Router } from '../typescript/route.js';

export interface Output {
  /** Without its source map. */
  text: string;
  code: string;
  commonjs: boolean;
  route: Route;
}

/** What one file's last compilation gave. */
export interface Memo {
  key: string;
  output: Output;
}

function withEsbuild(
  { name, compilerOptions: options = {} }: TransformInput,
  text: string,
  commonjs: boolean,
) {
  // tsc's CommonJS turns import() into require, except in its modes for Node.
  const dynamic = !commonjs || /^node/i.test(String(options.module));
  const language = { typescript: true, jsx: name.endsWith('x'), commonjs, options };
  return lower(name, text, language, { platform: 'node', supported: { 'dynamic-import': dynamic } });
}

/** Whether a file has top-level await or `import.meta`, which CommonJS cannot hold. */
async function needsModule(input: TransformInput, text: string): Promise<boolean> {
  if (!/\bawait\b|\bimport\.meta\b/.test(text)) return false;
  const compilerOptions = { ...input.compilerOptions, emitDecoratorMetadata: false };
  return withEsbuild({ ...input, compilerOptions }, text, true).then(
    ({ code }) => /\bimport_meta\b/.test(code),
    (error: unknown) => messageOf(error).includes('Top-level await'),
  );
}

export async function compileFile(
  from: FolderFile & { source: Buffer },
  project: Project,
  router: Router,
  memo: Memo | undefined,
): Promise<Memo> {
  const given = transformInput(from, from.source, 'module', project);
  const source = decodeLossy(from.source);
  const key = JSON.stringify([given.loadAs, given.compilerOptions, source]);
  const known = memo?.key === key ? memo.output : undefined;
  const commonjs =
    known?.commonjs ??
    (given.loadAs === 'detect' ? !(await needsModule(given, source)) : given.loadAs === 'commonjs');
  const input = commonjs ? { ...given, loadAs: 'commonjs' as const } : given;
  // The project's own compiler is asked every time, since its output can depend on other files.
  const [{ emitted }, route] = await router.route(from, input, !commonjs);
  if (known && (emitted ? emitted.code === known.text : !known.route.typed)) return memo!;
  const { code: text, mappings } = emitted ?? (await withEsbuild(input, source, commonjs));
  const sources = [encodeURIComponent(path.posix.basename(from.name))];
  const map = JSON.stringify({ version: 3, sources, sourcesContent: [source], names: [], mappings });
  const code = `${text}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(map).toString('base64')}\n`;
  return { key, output: { text, code, commonjs, route } };
}
