// The parts of zod that the schemas use. dist/ has them in this one file, where zod's own entry loads ninety.
export {
  array, boolean, catch, discriminatedUnion, enum, extend, gte, int, literal, looseObject, lt, lte, maxLength, minLength, nonnegative, nullable, number, object, omit, optional, pick, positive, record, refine, regex, strictObject, string, tuple, union, unknown,
} from 'zod/mini';
export type { core, infer, ZodMiniObject, ZodMiniType } from 'zod/mini';
