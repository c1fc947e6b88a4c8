/* Stands in for a PMIx whose server opens its port without the C library's listen. */
int PMIx_server_init(void);

int PMIx_server_init(void)
{
    return 0;
}
