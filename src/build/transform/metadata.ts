// esbuild cannot write `emitDecoratorMetadata`, on which dependency injection and ORMs rely. oxc can.
import type { HelperMode } from 'oxc-transform';
import { missingNative } from '../../model/native.js';
import { lineIndex, syntaxFailure } from './positions.js';
import type { CompilerOptions } from './types.js';

/** What oxc's output calls. */
export const metadataHelpers = `const babelHelpers = {
  decorateMetadata: (key, value) => Reflect.metadata?.(key, value),
  decorateParam: (index, decorator) => (target, key) => void decorator(target, key, index),
  decorate(decorators, target, key, descriptor) {
    const ofClass = arguments.length < 3;
    let result = ofClass ? target : descriptor === null ? Object.getOwnPropertyDescriptor(target, key) : descriptor;
    for (const decorator of decorators.toReversed()) {
      result = (ofClass ? decorator?.(result) : decorator?.(target, key, result)) || result;
    }
    if (!ofClass && result) Object.defineProperty(target, key, result);
    return result;
  },
};`.replace(/\n\s*/g, ' ');

/** JavaScript with its decorators lowered, and a source map in a comment for esbuild to carry on. */
export async function withMetadata(
  name: string,
  text: string,
  { jsx, options, assigns }: { jsx: boolean; options: CompilerOptions; assigns: boolean },
): Promise<string> {
  const { transformSync } = await import('oxc-transform').catch((error: unknown) => {
    throw missingNative('The compiler oxc-transform', error, 'build-failed', 'build');
  });
  const { code, map, errors } = transformSync(name, text, {
    lang: jsx ? 'tsx' : 'ts',
    jsx: 'preserve',
    decorator: { legacy: true, emitDecoratorMetadata: true },
    assumptions: { setPublicClassFields: assigns },
    typescript: {
      onlyRemoveTypeImports: options.verbatimModuleSyntax === true,
      removeClassFieldsWithoutInitializer: assigns,
    },
    helpers: { mode: 'External' as HelperMode },
    sourcemap: true,
  });
  const error = errors.find(({ severity }) => String(severity) === 'Error');
  if (error) throw syntaxFailure(name, text, lineIndex(text)(error.labels[0]?.start ?? 0), error.message);
  const encoded = Buffer.from(JSON.stringify({ ...map, sourcesContent: undefined })).toString('base64');
  return `${code}\n//# sourceMappingURL=data:application/json;base64,${encoded}`;
}
