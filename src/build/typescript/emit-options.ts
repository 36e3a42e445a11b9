import type ts from 'typescript';
import type { TypeScript } from './installed.js';

/** The kind of module to emit. `native` is an ES module that Node, by its name or package, takes for one. */
export type Format = 'commonjs' | 'esm' | 'native';

/** Where output goes, and whether any is written, has no bearing on what it does. */
const aboutFiles =
  `composite declaration declarationDir declarationMap emitBOM emitDeclarationOnly incremental
  inlineSourceMap inlineSources isolatedDeclarations mapRoot noEmit noEmitHelpers noEmitOnError out outFile
  rewriteRelativeImportExtensions sourceRoot traceResolution tsBuildInfoFile`.split(/\s+/);

export function followsNode({ ModuleKind }: TypeScript, module: ts.ModuleKind | undefined): boolean {
  return module !== undefined && module >= ModuleKind.Node16 && module <= ModuleKind.NodeNext;
}

/** A project's options, changed only as far as it takes to get one runnable file and its source map. */
export function emitOptions(
  typescript: TypeScript,
  project: ts.CompilerOptions,
  format: Format,
): ts.CompilerOptions {
  const { JsxEmit, ModuleKind, ModuleResolutionKind, NewLineKind, ScriptTarget, version } = typescript;
  const options = { ...project };
  for (const name of aboutFiles) delete options[name];
  options.sourceMap = true;
  options.noCheck = true;
  options.newLine = NewLineKind.LineFeed;
  // The helpers behave the same inline, and then a target needs no tslib.
  options.importHelpers = false;
  // Importers that are compiled without types look for the enum's object.
  options.preserveConstEnums = true;
  if (options.jsx !== JsxEmit.React) {
    const automatic = options.jsx === JsxEmit.ReactJSX || options.jsx === JsxEmit.ReactJSXDev;
    options.jsx = options.jsxFactory && !automatic ? JsxEmit.React : JsxEmit.ReactJSX;
  }

  const node = followsNode(typescript, project.module);
  const target = project.target ?? (node || parseInt(version) > 5 ? ScriptTarget.ES2022 : 0);
  options.useDefineForClassFields ??= target >= ScriptTarget.ES2022;
  // An ES5 class cannot extend a native one, and top-level await cannot be lowered.
  if (target < (format === 'commonjs' ? ScriptTarget.ES2015 : ScriptTarget.ES2017)) {
    options.target = ScriptTarget.ES2022;
  }

  if (node && format !== 'esm') return options;
  if (format === 'commonjs') return { ...options, module: ModuleKind.CommonJS };
  const module = ModuleKind.Preserve ?? ModuleKind.ESNext;
  return { ...options, module, ...(node && { moduleResolution: ModuleResolutionKind.Bundler }) };
}
