import type { Dependency } from '../../model/artifact.js';
import type { ModuleRequest, Shape } from '../../model/shape.js';

export type { ModuleRequest };

/**
 * How a file is loaded. Its language (TypeScript, JSX) comes from its name. `detect` goes by the
 * file's syntax, as Node does.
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
  'module',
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
  /** What the project's own TypeScript made of `source`, where the fast compilers would not do. */
  emitted?: { code: string; mappings: string; commonjs: boolean } | undefined;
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
  /** The module has an `import()` or `require` whose specifier is computed, and so may reach any module. */
  computed: boolean;
  /** The rest is for `sealModule` alone. */
  /** The exports of tsc's CommonJS output, with `*` if there may be more. */
  exports?: string[];
  shape: Omit<Shape, 'requests' | 'targets' | 'computed'>;
  code: string;
  sourceMap: string;
  source: Uint8Array;
}
