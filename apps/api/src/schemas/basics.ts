import { z } from "zod";

export const Time = z.iso.datetime();
export const Count = z.int().nonnegative();

/** An object that the OpenAPI document lists under this name. */
export const named = <Shape extends z.ZodRawShape>(id: string, shape: Shape): z.ZodObject<Shape> =>
  z.object<Shape>(shape).meta({ id });
