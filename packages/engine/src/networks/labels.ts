export const stackLabel = "baton.stack";
/** Who chose the subnet: `baton` or `file`. */
export const subnetLabel = "baton.subnet";
/** The keys of the file's `driver_opts`, separated by commas, which tells them from options that the engine adds. */
export const optionsLabel = "baton.options";
