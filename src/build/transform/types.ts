import type { Dependency } from '../../model/artifact.js';

/**
 * How a file is loaded. Its language (TypeScript, JSX) comes from its name. `detect` is an ES module
 * unless the file has no ES module syntax and uses `require`, `module` or `exports`.
 */
export type LoadAs = 'esm' | 'commonjs' | 'detect' | 'json' | 'text' | 'bytes';

/** The `compilerOptions` of tsconfig.json that change what a file compiles to. */
export const compilerOptionNames = [
  'emitDecoratorMetadata',
  'experimentalDecorators',
  'jsx',
  'jsxFactory',
  'jsxFragmentFactory',
  'jsxImportSource',
  'target',
  'useDefineForClassFields',
  'verbatimModuleSyntax',
] as const;
export type CompilerOptions = Partial<Record<(typeof compilerOptionNames)[number], string | boolean>>;

export interface TransformInput {
  /** The module's name: its path in the folder. */
  name: string;
  /** The file as it lies on disk. */
  source: Uint8Array;
  loadAs: LoadAs;
  compilerOptions?: CompilerOptions | undefined;
}

/** Something a module asks for by a literal specifier. Imports that are only types are not listed. */
export interface ModuleRequest {
  specifier: string;
  kind: 'import' | 'require' | 'dynamic';
  /** The `type` import attribute, such as `json`, `text` or `bytes`. */
  type?: string;
  /** Where the specifier first stands in the original source, from 1. */
  line: number;
  column: number;
  /** TypeScript only passes its names on, so they may all be types, and there may be no code to find. */
  maybeType?: true;
  /** A `require` or `import()` inside `try`: its author expects that it may be missing. */
  optional?: true;
}

/**
 * Where a request leads. An overloaded name is a module's; an original's is a specifier that the target
 * resolves from the importer's place under `base`. `null` is for a `maybeType` request that has no code.
 */
export type Resolution = Dependency | null;

/** Plain data: it survives `structuredClone`, and holds nothing of the machine or the folder's location. */
export interface Transformed {
  name: string;
  requests: ModuleRequest[];
  /** It has an `import()` or `require` whose specifier is computed, and so may reach any module. */
  computed: boolean;
  /** The rest is for `sealModule` alone. */
  exports: string[];
  shape: object;
  code: string;
  sourceMap: string;
  source: Uint8Array;
}
