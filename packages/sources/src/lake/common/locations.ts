/** A path that a table's writer recorded, as our stores spell it. Hadoop has its own names for S3 and for files. */
export const absoluteUri = (path: string): string =>
  path
    .replace(/^s3[an]:/i, "s3:")
    .replace(/^gcs:/i, "gs:")
    .replace(/^file:(\/\/(localhost)?)?(?=\/)/i, "");
